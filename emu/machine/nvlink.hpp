// NVLink inside a host: its GPUs on one NVSwitch. It carries their loads, stores and copies, packet by packet
// and under credits. A GPU's links count as one, since it spreads its traffic over them all.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "emu/fabric/fabric.hpp"
#include "emu/gpu/memory/peer_links.hpp"
#include "emu/machine/host.hpp"

namespace verbatim::machine {

class Nvlink final : public gpu::PeerLinks {
 public:
  Nvlink(sim::Scheduler& scheduler, const NvlinkSpec& spec, std::uint32_t gpus)
      : medium_{scheduler}, spec_(spec), gpus_(gpus) {}

  void start(const gpu::PeerAccess& access, Time time,
             const std::shared_ptr<gpu::Transfers>& transfers) override;
  std::uint64_t data_packet_hops() const { return fabric_ ? fabric_->counters().data_packet_hops : 0; }
  // Of the packets that have been delivered; 0 if none has.
  std::uint64_t digest() const;

 private:
  class Endpoint final : public fabric::Node {
   public:
    Endpoint(fabric::Medium& medium, fabric::HostId id) : Node(medium, id, {}) {}

    fabric::Port& port() { return port_; }
    std::uint64_t digest() const { return digest_.value(); }
    void start(const gpu::PeerAccess& access, Time time, const std::shared_ptr<gpu::Transfers>& transfers);
    void receive(fabric::Port& port, fabric::Packet* packet) override;
    fabric::Packet* dequeue(fabric::Port& port, unsigned lane) override;

   private:
    struct Access {
      std::shared_ptr<gpu::Transfers> transfers;
      fabric::HostId to;
      bool stores;
      std::uint64_t unsent;
      std::uint64_t unanswered;
    };

    void issue(std::uint64_t slot);
    void answered(const fabric::Packet& response);

    fabric::Port port_{*this, 0};
    std::vector<Access> accesses_;
    std::vector<std::uint32_t> free_slots_;
    sim::Fifo<std::uint32_t> ready_;
    fabric::PacketQueue responses_;
    sim::Digest digest_;
    sim::Callback<Endpoint, &Endpoint::issue> issue_{*this};
  };

  fabric::Medium medium_;
  NvlinkSpec spec_;
  std::uint32_t gpus_;
  // Made on first use: most hosts of a large study never need them.
  std::vector<std::unique_ptr<Endpoint>> endpoints_;
  std::optional<fabric::Fabric> fabric_;
};

}  // namespace verbatim::machine
