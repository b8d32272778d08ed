// A store-and-forward, shared-buffer Ethernet switch.
//
// Each port sets aside headroom; the rest of the buffer is shared under dynamic thresholds (Choudhury and
// Hahne, 1998). A lossless priority is charged to its ingress, which pauses at the threshold and then fills
// its headroom. A lossy one is charged to its egress queue, which drops at the threshold.
//
// With credits it is an InfiniBand switch instead. A packet holds the credits of its ingress until it has
// left, so nothing else need be counted.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "emu/fabric/port.hpp"
#include "emu/fabric/routing.hpp"

namespace verbatim::fabric {

struct PfcSpec {
  std::uint8_t priorities = 0xff;
  double alpha = 0.125;  // an ingress may hold this share of the free shared buffer
  std::uint64_t resume_offset = 3072;
  std::optional<std::uint64_t> headroom{};  // per port; by default, what its link can have in flight
};

// RED, applied to the bytes that a departing packet leaves in its queue.
struct EcnSpec {
  std::uint64_t kmin = 150'000;
  std::uint64_t kmax = 1'500'000;
  double pmax = 0.2;
};

struct SwitchSpec {
  Time latency = 400ns;
  std::uint64_t buffer = 32 << 20;
  double lossy_alpha = 1;
  std::optional<PfcSpec> pfc = PfcSpec{};
  std::optional<EcnSpec> ecn = EcnSpec{};
  std::optional<std::uint32_t> credits{};  // of each port and virtual lane

  std::uint64_t headroom(const LinkSpec& link) const;
};

class Switch final : public Node {
 public:
  Switch(Medium& medium, NodeId id, const SwitchSpec& spec, Routing& routing);

  Port& add_port(const LinkSpec& link);
  // By ECMP, or on InfiniBand by the destination alone. Null if no path is left.
  Port* egress(const Route& route);

  void receive(Port& port, Packet* packet) override;
  Packet* dequeue(Port& port, unsigned priority) override;

 private:
  struct Lane {
    PacketQueue queue;
    std::uint64_t queued = 0;
    std::uint64_t ingress_shared = 0;
    std::uint64_t ingress_headroom = 0;
  };
  struct Interface {
    Interface(Node& node, std::uint32_t index, std::uint64_t reserved)
        : port(node, index), headroom(reserved) {}
    Port port;
    std::uint64_t headroom;
    std::array<Lane, kPriorities> lanes;
  };

  bool lossless(unsigned priority) const { return (lossless_ >> priority & 1U) != 0; }
  std::uint64_t threshold(double alpha) const;
  void forward(const Port& port, Port* out, Packet* packet);
  bool admit(Interface& ingress, const Lane& egress, const Packet& packet);
  void release(const Packet& packet);
  void mark(const Port& port, Packet& packet, std::uint64_t queued);

  SwitchSpec spec_;
  PfcSpec pfc_;
  Routing& routing_;
  std::uint64_t hash_seed_;
  std::uint32_t stride_;
  std::uint8_t lossless_;
  std::uint64_t shared_size_;
  std::uint64_t shared_used_ = 0;
  std::uint64_t used_ = 0;
  std::vector<std::unique_ptr<Interface>> interfaces_;
};

}  // namespace verbatim::fabric
