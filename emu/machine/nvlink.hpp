// NVLink inside a host: the host's GPUs on one NVSwitch. It carries their loads, stores and copies to each
// other's memory, packet by packet and under credits. It models only their timing. The GPUs move the bytes
// themselves.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "emu/fabric/fabric.hpp"
#include "emu/gpu/memory/peer_links.hpp"
#include "emu/machine/host.hpp"
#include "emu/sim/fifo.hpp"

namespace verbatim::machine {

class Nvlink final : public gpu::PeerLinks {
 public:
  Nvlink(sim::Scheduler& scheduler, const NvlinkSpec& spec, std::uint32_t gpu_count)
      : context_{scheduler}, spec_(spec), gpu_count_(gpu_count) {}

  void start(const gpu::PeerAccess& access, Time time,
             const std::shared_ptr<gpu::PeerTransfers>& transfers) override;
  std::uint64_t data_packet_hops() const { return fabric_ ? fabric_->counters().data_packet_hops : 0; }
  // Covers the packets that have been delivered. It is 0 if none has.
  std::uint64_t digest() const;

 private:
  // One GPU's end of its link.
  class Endpoint final : public fabric::Node {
   public:
    Endpoint(fabric::Context& context, fabric::HostId id) : Node(context, id, /*latency=*/Time{}) {}

    fabric::Port& port() { return port_; }
    std::uint64_t digest() const { return digest_.value(); }
    void start(const gpu::PeerAccess& access, fabric::HostId peer, Time time,
               const std::shared_ptr<gpu::PeerTransfers>& transfers);
    void receive(fabric::Port& port, fabric::Packet* packet) override;
    fabric::Packet* dequeue(fabric::Port& port, unsigned lane) override;

   private:
    // A load or a store in progress, of any size.
    struct Access {
      std::shared_ptr<gpu::PeerTransfers> transfers;
      fabric::HostId peer;
      bool is_store;
      std::uint64_t unsent_bytes;
      std::uint64_t unanswered_bytes;
    };

    void begin_sending(std::uint64_t access_index);
    fabric::Packet* next_request();
    void turn_into_response(fabric::Packet& request) const;
    void receive_response(const fabric::NvlinkHeader& response);

    fabric::Port port_{*this, 0};
    std::vector<Access> accesses_;
    std::vector<std::uint32_t> free_access_indexes_;
    sim::Fifo<std::uint32_t> accesses_to_send_;  // they take turns, a packet each
    fabric::PacketQueue responses_;
    sim::Digest digest_;
    sim::Callback<Endpoint, &Endpoint::begin_sending> begin_sending_{*this};
  };

  void build_fabric();

  fabric::Context context_;
  NvlinkSpec spec_;
  std::uint32_t gpu_count_;
  // These two are built on first use, because most hosts of a large study never need them.
  std::vector<std::unique_ptr<Endpoint>> endpoints_;
  std::optional<fabric::Fabric> fabric_;
};

}  // namespace verbatim::machine
