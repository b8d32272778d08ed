#include "emu/machine/nvlink.hpp"

namespace verbatim::machine {
namespace {

using fabric::NvlinkHeader;
using fabric::Packet;

// Responses have a lane of their own, so that requests cannot hold them up.
constexpr std::uint8_t kRequestLane = 0;
constexpr std::uint8_t kResponseLane = 7;
// Stores are acknowledged together: after this many bytes, and at the end of an access. The figure is an
// estimate.
constexpr std::uint64_t kBytesPerAcknowledgement = 4096;

std::uint64_t& pending_bytes(gpu::PeerTransfers& transfers, bool is_store) {
  return is_store ? transfers.pending_store_bytes : transfers.pending_load_bytes;
}

}  // namespace

void Nvlink::build_fabric() {
  std::vector<fabric::Port*> ports;
  ports.reserve(gpu_count_);
  for (fabric::HostId gpu = 0; gpu < gpu_count_; ++gpu)
    ports.push_back(&endpoints_.emplace_back(std::make_unique<Endpoint>(context_, gpu))->port());
  const fabric::Kind& kind = fabric::kind_named("nvlink");
  const fabric::LinkSpec link{.rate = spec_.rate, .delay = spec_.delay};
  fabric_.emplace(context_, fabric::star(gpu_count_, link),
                  fabric::SwitchSpec{.latency = spec_.switch_latency,
                                     .pfc = std::nullopt,
                                     .ecn = std::nullopt,
                                     .kind = &kind,
                                     .credits = kind.credits_for_link(link, spec_.switch_latency)},
                  ports);
}

// `access` names GPUs by their numbers in the whole cluster. Those run host by host, so the remainder is a
// GPU's index in this host.
void Nvlink::start(const gpu::PeerAccess& access, Time time,
                   const std::shared_ptr<gpu::PeerTransfers>& transfers) {
  if (!fabric_) build_fabric();
  endpoints_[access.requester_gpu % gpu_count_]->start(access, access.target_gpu % gpu_count_, time,
                                                       transfers);
}

std::uint64_t Nvlink::digest() const {
  sim::Digest all;
  for (const auto& endpoint : endpoints_) all.add(endpoint->digest());
  return all.value();
}

void Nvlink::Endpoint::start(const gpu::PeerAccess& access, fabric::HostId peer, Time time,
                             const std::shared_ptr<gpu::PeerTransfers>& transfers) {
  pending_bytes(*transfers, access.is_store) += access.bytes;
  if (free_access_indexes_.empty()) {
    free_access_indexes_.push_back(static_cast<std::uint32_t>(accesses_.size()));
    accesses_.emplace_back();
  }
  const std::uint32_t index = free_access_indexes_.back();
  free_access_indexes_.pop_back();
  accesses_[index] = {.transfers = transfers,
                      .peer = peer,
                      .is_store = access.is_store,
                      .unsent_bytes = access.bytes,
                      .unanswered_bytes = access.bytes};
  schedule(time, begin_sending_, index);
}

void Nvlink::Endpoint::begin_sending(std::uint64_t access_index) {
  accesses_to_send_.push_back(static_cast<std::uint32_t>(access_index));
  port_.offer(kRequestLane);
}

Packet* Nvlink::Endpoint::dequeue(fabric::Port& /*port*/, unsigned lane) {
  if (lane == kResponseLane) return responses_.empty() ? nullptr : responses_.pop();
  return accesses_to_send_.empty() ? nullptr : next_request();
}

Packet* Nvlink::Endpoint::next_request() {
  const std::uint32_t index = accesses_to_send_.pop_front();
  Access& access = accesses_[index];
  // The first packet takes the remainder, so that all later ones are full and `unsent_bytes` meets each
  // multiple of kBytesPerAcknowledgement.
  const auto bytes = static_cast<std::uint32_t>((access.unsent_bytes - 1) % fabric::kNvlinkMtu + 1);
  access.unsent_bytes -= bytes;
  if (access.unsent_bytes > 0) accesses_to_send_.push_back(index);

  Packet* packet = packets().acquire();
  packet->route = {.source = id(),
                   .destination = access.peer,
                   .framing = fabric::Framing::kNvlink,
                   .priority = kRequestLane};
  packet->wire_bytes = static_cast<std::uint16_t>(fabric::nvlink_request_bytes(access.is_store ? bytes : 0));
  packet->part.carries_data = access.is_store;
  packet->body =
      NvlinkHeader{.type = access.is_store ? NvlinkHeader::Type::kStore : NvlinkHeader::Type::kLoad,
                   .wants_response = !access.is_store || access.unsent_bytes % kBytesPerAcknowledgement == 0,
                   .access = index,
                   .bytes = bytes,
                   .following_bytes = access.unsent_bytes};
  return packet;
}

void Nvlink::Endpoint::receive(fabric::Port& /*port*/, Packet* packet) {
  return_credits(*packet, now());
  digest_.add(static_cast<std::uint64_t>(now().count()));
  digest_.add(std::uint64_t{packet->route.source} << 32 | packet->wire_bytes);
  const NvlinkHeader& header = std::get<NvlinkHeader>(packet->body);
  if (header.type == NvlinkHeader::Type::kResponse) receive_response(header);
  if (!header.wants_response) return packets().release(packet);
  turn_into_response(*packet);
  responses_.push(packet);
  port_.offer(kResponseLane);
}

void Nvlink::Endpoint::turn_into_response(Packet& request) const {
  auto& header = std::get<NvlinkHeader>(request.body);
  const bool is_load = header.type == NvlinkHeader::Type::kLoad;
  request.route.destination = std::exchange(request.route.source, id());
  request.route.priority = kResponseLane;
  request.wire_bytes = static_cast<std::uint16_t>(fabric::nvlink_response_bytes(is_load ? header.bytes : 0));
  request.part.carries_data = is_load;
  header.type = NvlinkHeader::Type::kResponse;
  header.wants_response = false;
}

// A response answers all of its access except the last `following_bytes`.
void Nvlink::Endpoint::receive_response(const NvlinkHeader& response) {
  Access& access = accesses_[response.access];
  const std::shared_ptr<gpu::PeerTransfers> transfers = access.transfers;
  pending_bytes(*transfers, access.is_store) -= access.unanswered_bytes - response.following_bytes;
  access.unanswered_bytes = response.following_bytes;
  if (access.unanswered_bytes == 0) {
    access.transfers = nullptr;
    free_access_indexes_.push_back(response.access);
  }
  if (transfers->on_progress) transfers->on_progress();
}

}  // namespace verbatim::machine
