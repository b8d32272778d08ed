#include "emu/machine/nvlink.hpp"

#include <algorithm>

namespace verbatim::machine {
namespace {

using fabric::Opcode;
using fabric::Packet;

// Responses have a lane of their own, so that requests cannot hold them up.
constexpr std::uint8_t kRequestLane = 0;
constexpr std::uint8_t kResponseLane = 7;
// Stores are acknowledged together, at the end of an access and after so many bytes. It is an estimate.
constexpr std::uint64_t kAcknowledgeEvery = 4096;

}  // namespace

void Nvlink::start(const gpu::PeerAccess& access, Time time,
                   const std::shared_ptr<gpu::Transfers>& transfers) {
  if (!fabric_) {
    std::vector<fabric::Port*> ports;
    ports.reserve(gpus_);
    for (fabric::HostId gpu = 0; gpu < gpus_; ++gpu)
      ports.push_back(&endpoints_.emplace_back(std::make_unique<Endpoint>(medium_, gpu))->port());
    const std::uint64_t round_trip = spec_.rate.bytes_in(2 * spec_.delay + spec_.switch_latency);
    fabric_.emplace(medium_, fabric::star(gpus_, {spec_.rate, spec_.delay}),
                    fabric::SwitchSpec{.latency = spec_.switch_latency,
                                       .pfc = std::nullopt,
                                       .ecn = std::nullopt,
                                       .kind = fabric::Kind::kNvlink,
                                       .credits = fabric::nvlink_credits(round_trip)},
                    ports);
  }
  endpoints_[access.from % gpus_]->start(
      {access.from % gpus_, access.to % gpus_, access.bytes, access.stores}, time, transfers);
}

std::uint64_t Nvlink::digest() const {
  sim::Digest all;
  for (const auto& endpoint : endpoints_) all.add(endpoint->digest());
  return all.value();
}

void Nvlink::Endpoint::start(const gpu::PeerAccess& access, Time time,
                             const std::shared_ptr<gpu::Transfers>& transfers) {
  (access.stores ? transfers->storing : transfers->loading) += access.bytes;
  if (free_slots_.empty()) {
    free_slots_.push_back(static_cast<std::uint32_t>(accesses_.size()));
    accesses_.emplace_back();
  }
  accesses_[free_slots_.back()] = {transfers, access.to, access.stores, access.bytes, access.bytes};
  schedule(time, issue_, free_slots_.back());
  free_slots_.pop_back();
}

void Nvlink::Endpoint::issue(std::uint64_t slot) {
  ready_.push_back(static_cast<std::uint32_t>(slot));
  port_.offer(kRequestLane);
}

// A request's `rkey` is its slot, and its `virtual_address` counts the bytes of the access that follow it.
Packet* Nvlink::Endpoint::dequeue(fabric::Port& /*port*/, unsigned lane) {
  if (lane == kResponseLane) return responses_.empty() ? nullptr : responses_.pop();
  if (ready_.empty()) return nullptr;
  const std::uint32_t slot = ready_.pop_front();
  Access& access = accesses_[slot];
  const auto bytes = static_cast<std::uint32_t>((access.unsent - 1) % fabric::kNvlinkMtu + 1);
  access.unsent -= bytes;
  if (access.unsent > 0) ready_.push_back(slot);
  Packet* packet = packets().acquire();
  packet->route = {id(), access.to, 0, fabric::Framing::kInfiniBand, kRequestLane};
  packet->opcode = access.stores ? Opcode::kWriteOnly : Opcode::kReadRequest;
  packet->wire_bytes = static_cast<std::uint16_t>(fabric::flit_bytes(false, access.stores ? bytes : 0));
  packet->ack_request = !access.stores || access.unsent % kAcknowledgeEvery == 0;
  packet->rkey = slot;
  packet->dma_length = bytes;
  packet->virtual_address = access.unsent;
  return packet;
}

void Nvlink::Endpoint::receive(fabric::Port& /*port*/, Packet* packet) {
  return_credits(*packet, now());
  digest_.add(static_cast<std::uint64_t>(now().count()));
  digest_.add(std::uint64_t{packet->route.source} << 32 | packet->wire_bytes);
  if (packet->route.priority == kResponseLane) answered(*packet);
  if (!packet->ack_request) return packets().release(packet);
  const bool loads = packet->opcode == Opcode::kReadRequest;
  packet->route = {id(), packet->route.source, 0, fabric::Framing::kInfiniBand, kResponseLane};
  packet->opcode = loads ? Opcode::kReadResponseOnly : Opcode::kAcknowledge;
  packet->wire_bytes = static_cast<std::uint16_t>(fabric::flit_bytes(true, loads ? packet->dma_length : 0));
  packet->ack_request = false;
  responses_.push(packet);
  port_.offer(kResponseLane);
}

void Nvlink::Endpoint::answered(const Packet& response) {
  Access& access = accesses_[response.rkey];
  const std::shared_ptr<gpu::Transfers> transfers = access.transfers;
  (access.stores ? transfers->storing : transfers->loading) -= access.unanswered - response.virtual_address;
  access.unanswered = response.virtual_address;
  if (access.unanswered == 0) {
    access.transfers = nullptr;
    free_slots_.push_back(response.rkey);
  }
  if (transfers->progress) transfers->progress();
}

}  // namespace verbatim::machine
