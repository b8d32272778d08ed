#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "core/device.hpp"
#include "device/queue_pair.hpp"

namespace gdaki {

namespace detail {
class Connection;
}

// In order of preference.
enum class Transport : std::uint8_t {
  kSelf,   // loads and stores, to the rank itself
  kPeer,   // loads and stores, to a GPU of the same host
  kRc,     // an mlx5 NIC, which reads what the threads post
  kVerbs,  // any NIC: a CPU thread posts for them
};

enum class Doorbell : std::uint8_t {
  kAuto,       // direct if it can be, else the proxy
  kDirect,     // a store to the NIC
  kBlueFlame,  // the same, and a lone WQE goes along
  kProxy,      // a CPU thread rings for the kernels
};

struct QueueOptions {
  std::uint32_t depth = 256;        // WQEs in flight: a power of two from 2 to 32768
  std::uint32_t receive_depth = 0;  // posted receives: 0, or a power of two from 4 to 32768
  bool counters = false;            // whether `count` works; it takes a second QP
  Doorbell doorbell = Doorbell::kAuto;
};

// What a peer needs in order to connect. It may be sent as plain bytes.
struct Endpoint {
  std::array<std::uint8_t, 16> gid;
  std::uint32_t qp;          // on iWARP, a TCP port
  std::uint32_t mtu;         // in bytes; 0 on iWARP
  std::uint32_t lid = 0;     // on InfiniBand
  std::uint32_t reads = 16;  // and atomics, that it serves at a time
};

struct ConnectOptions {
  std::uint8_t dscp =
      26;  // priority 3, which RoCE networks keep lossless by convention; on InfiniBand, service level 3
  std::uint8_t ack_timeout = 14;  // 4.096 us * 2^this
  std::uint8_t retry_count = 7;
  std::uint8_t rnr_retry = 7;  // tries of a send that finds no receive; 7 is for ever
};

// A reliable connection to one peer through a NIC.
class Queue {
 public:
  Queue(const Device& device, Location location, const QueueOptions& options = {});
  // Not public.
  Queue(const Device& device, Location location, const QueueOptions& options, Transport transport);
  Queue(Queue&&) noexcept;
  Queue& operator=(Queue&&) noexcept;
  ~Queue();

  Endpoint endpoint() const;
  // Both ends connect before either sends. They use the smaller of their two MTUs.
  void connect(const Endpoint& peer, const ConnectOptions& options = {});
  // For the functions of device/gdaki.hpp, in the memory of those who drive the queue.
  QueuePair* handle() const;

  // kRc if the NIC and GDAKI_TLS allow it, and else kVerbs.
  Transport transport() const { return transport_; }
  // The mode in use, which is never kAuto, and why.
  Doorbell doorbell() const;
  std::string doorbell_reason() const;

 private:
  Transport transport_;
  std::unique_ptr<detail::Connection> connection_;
};

}  // namespace gdaki
