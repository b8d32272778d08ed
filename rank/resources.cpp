#include "rank/resources.hpp"

#include <algorithm>

#include "core/detail/group/group_state.hpp"

namespace verbatim::rank {
namespace {

using workloads::Flow;
using workloads::FlowEndState;
using workloads::Path;

// Each flow end has a signal counter, followed by a word for atomics that are not signals.
constexpr std::uint64_t kSignalBytes = 16;
// A receiver posts nothing, so it gets the smallest queue.
constexpr std::uint32_t kReceiverQueueDepth = 2;

// What one end of a flow must know about the other in order to connect to it.
struct ConnectionInfo {
  std::uint32_t flow;
  bool is_sender;
  gdaki::Endpoint endpoint;
  gdaki::RemoteAddress data;
  std::uint64_t signal_offset;
};

struct ExportedMemory {
  std::uint32_t rank;
  gdaki::detail::ExportedBlock memory;
};

}  // namespace

Resources::Resources(gdaki::Bootstrap& world, gdaki::Device device, gdaki::Location location,
                     std::uint32_t rank, const workloads::JobFile& job)
    : rank_(rank),
      task_{.plan = job.plan(rank), .outcomes = job.outcomes(), .outcome_bytes = job.outcome_bytes()},
      device_(std::move(device)),
      // The memory ends where the signal counter after the last one would start.
      memory_(gdaki::detail::registrable_location(device_, location),
              signal_offset(task_.plan.flow_ends.size())),
      registration_(device_, memory_) {
  task_.memory = registration_.local();
  create_queues(location, job);
  map_nvlink_peers(world, job);
  connect_queues(world, job);
}

std::string Resources::describe_transport() const {
  if (queues_.empty()) return {};
  const gdaki::Queue& queue = queues_.begin()->second;
  std::string text = std::string(name(queue.transport())) + " on " + device_.name();
  text += std::string(", ") + name(queue.doorbell()) + " doorbell";
  if (memory_.location() == gdaki::Location::kPinned) text += ", staged through the host";
  return text;
}

std::uint64_t Resources::signal_offset(std::size_t flow_end) const {
  return task_.plan.memory_bytes + flow_end * kSignalBytes;
}

void Resources::create_queues(gdaki::Location location, const workloads::JobFile& job) {
  for (const workloads::FlowEnd& flow_end : task_.plan.flow_ends) {
    const std::size_t index = task_.flow_ends.size();
    const Flow& flow = job.flows()[flow_end.flow];
    FlowEndState& state = task_.flow_ends.emplace_back(flow_end.flow, flow);
    state.signal = gdaki::pointer<std::uint64_t>(task_.memory + signal_offset(index));
    if (flow.path == Path::kSwitch) {
      const auto& queue =
          reduction_queues_.emplace_back(device_, location, flow.queue_depth(), flow.group, flow.dscp());
      state.qp = queue.handle();
      state.multicast = queue.member_state();
      task_.outcomes.flows[flow_end.flow].qp = queue.qp_number();
    } else if (flow.path == Path::kNic) {
      const gdaki::QueueOptions options{.depth =
                                            flow_end.is_sender ? flow.queue_depth() : kReceiverQueueDepth};
      const gdaki::Queue& queue = queues_.try_emplace(index, device_, location, options).first->second;
      state.qp = queue.handle();
      if (flow_end.is_sender) task_.outcomes.flows[flow_end.flow].qp = queue.endpoint().qp;
    }
  }
}

void Resources::map_nvlink_peers(gdaki::Bootstrap& world, const workloads::JobFile& job) {
  if (std::ranges::count(job.flows(), Path::kNvlink, &Flow::path) == 0) return;
  if (memory_.location() == gdaki::Location::kPinned)
    throw gdaki::Error(
        "GPU memory is staged through the host, so NVLink cannot reach it. Set host.nvlink=false");
  const std::vector<ExportedMemory> exports =
      world.all_gather(ExportedMemory{.rank = rank_, .memory = {memory_, gdaki::Transport::kPeer}});
  for (const workloads::FlowEnd& flow_end : task_.plan.flow_ends) {
    const Flow& flow = job.flows()[flow_end.flow];
    if (flow.path != Path::kNvlink || !flow_end.is_sender || peer_mappings_.contains(flow.destination))
      continue;
    const auto peer = std::ranges::find(exports, flow.destination, &ExportedMemory::rank);
    peer_mappings_[flow.destination] = peer->memory.map(gdaki::Transport::kPeer);
  }
}

void Resources::connect_queues(gdaki::Bootstrap& world, const workloads::JobFile& job) {
  std::vector<ConnectionInfo> own_infos;
  std::map<workloads::FlowEnd, std::size_t> index_of_end;
  for (std::size_t index = 0; index < task_.plan.flow_ends.size(); ++index) {
    const workloads::FlowEnd& flow_end = task_.plan.flow_ends[index];
    const auto queue = queues_.find(index);
    own_infos.push_back({.flow = flow_end.flow,
                         .is_sender = flow_end.is_sender,
                         .endpoint = queue != queues_.end() ? queue->second.endpoint() : gdaki::Endpoint{},
                         .data = registration_.remote(),
                         .signal_offset = signal_offset(index)});
    index_of_end[flow_end] = index;
  }
  for (const ConnectionInfo& peer : world.all_gather(own_infos)) {
    const auto own_end = index_of_end.find({.flow = peer.flow, .is_sender = !peer.is_sender});
    if (own_end == index_of_end.end()) continue;
    const std::size_t index = own_end->second;
    const Flow& flow = job.flows()[peer.flow];
    FlowEndState& state = task_.flow_ends[index];
    state.remote_data = peer.data;
    if (flow.path == Path::kNic) {
      queues_.at(index).connect(peer.endpoint, {.dscp = flow.dscp(),
                                                .ack_timeout = job.transport().ack_timeout,
                                                .retry_count = job.transport().retry_count});
    } else if (!peer.is_sender) {
      // This rank sends over NVLink, so it stores through its own mapping of the receiver's memory.
      state.remote_data.address = reinterpret_cast<std::uintptr_t>(peer_mappings_.at(flow.destination).get());
    }
    state.remote_signal = state.remote_data + peer.signal_offset;
  }
}

}  // namespace verbatim::rank
