#include "rank/wiring.hpp"

#include <algorithm>

#include "core/detail/group/group_parts.hpp"

namespace verbatim::rank {
namespace {

using workloads::Channel;
using workloads::Flow;
using workloads::Path;

constexpr std::uint64_t kSignalBytes = 16;

// What one end of a flow tells the other.
struct Offer {
  std::uint32_t flow;
  bool sends;
  gdaki::Endpoint endpoint;
  gdaki::RemoteAddress data;
  std::uint64_t signal_offset;
};

struct Mapped {
  std::uint32_t rank;
  gdaki::detail::SharedBlock memory;
};

}  // namespace

Wiring::Wiring(gdaki::Bootstrap& world, gdaki::Device device, gdaki::Location location, std::uint32_t rank,
               const workloads::Job& job)
    : rank_(rank),
      task_{job.plan(rank), {}, {}, job.outcomes(), job.outcome_bytes()},
      device_(std::move(device)),
      memory_(gdaki::detail::placement(device_, location), signal_offset(task_.plan.ends.size())),
      registration_(device_, memory_) {
  task_.memory = registration_.local();
  open_queues(location, job);
  map_peers(world, job);
  connect_queues(world, job);
}

std::string Wiring::way() const {
  if (queues_.empty()) return {};
  const gdaki::Queue& queue = queues_.begin()->second;
  return std::string(name(queue.transport())) + " on " + device_.name() + ", " + name(queue.doorbell()) +
         " doorbell" + (memory_.location() == gdaki::Location::kPinned ? ", staged through the host" : "");
}

std::uint64_t Wiring::signal_offset(std::size_t end) const { return task_.plan.bytes + end * kSignalBytes; }

void Wiring::open_queues(gdaki::Location location, const workloads::Job& job) {
  for (const workloads::End& end : task_.plan.ends) {
    const std::size_t index = task_.channels.size();
    const Flow& flow = job.flows()[end.flow];
    Channel& channel = task_.channels.emplace_back(end.flow, flow);
    channel.signal = gdaki::pointer<std::uint64_t>(task_.memory + signal_offset(index));
    if (flow.path == Path::kSwitch) {
      const auto& queue =
          reductions_.emplace_back(device_, location, flow.queue_depth(), flow.group, flow.dscp());
      channel.qp = queue.handle();
      channel.group = queue.group();
      task_.outcomes.flows[end.flow].qp = queue.number();
    } else if (flow.path == Path::kNic) {
      const gdaki::QueueOptions options{.depth = end.sends ? flow.queue_depth() : 2};
      const gdaki::Queue& queue = queues_.try_emplace(index, device_, location, options).first->second;
      channel.qp = queue.handle();
      if (end.sends) task_.outcomes.flows[end.flow].qp = queue.endpoint().qp;
    }
  }
}

void Wiring::map_peers(gdaki::Bootstrap& world, const workloads::Job& job) {
  if (std::ranges::count(job.flows(), Path::kNvlink, &Flow::path) == 0) return;
  if (memory_.location() == gdaki::Location::kPinned)
    throw gdaki::Error("GPU memory is staged through the host, where no NVLink leads. Set host.nvlink=false");
  const std::vector<Mapped> all = world.all_gather(Mapped{rank_, {memory_, gdaki::Transport::kPeer}});
  for (const workloads::End& end : task_.plan.ends) {
    const Flow& flow = job.flows()[end.flow];
    if (flow.path == Path::kNvlink && end.sends && !peers_.contains(flow.destination))
      peers_[flow.destination] =
          std::ranges::find(all, flow.destination, &Mapped::rank)->memory.open(gdaki::Transport::kPeer);
  }
}

void Wiring::connect_queues(gdaki::Bootstrap& world, const workloads::Job& job) {
  std::vector<Offer> offers;
  std::map<std::pair<std::uint32_t, bool>, std::size_t> ends;
  for (std::size_t index = 0; const auto& [flow, sends] : task_.plan.ends) {
    const auto queue = queues_.find(index);
    offers.push_back({flow, sends, queue != queues_.end() ? queue->second.endpoint() : gdaki::Endpoint{},
                      registration_.remote(), signal_offset(index)});
    ends[{flow, sends}] = index++;
  }
  for (const Offer& peer : world.all_gather(offers)) {
    const auto own = ends.find({peer.flow, !peer.sends});
    if (own == ends.end()) continue;
    const Flow& flow = job.flows()[peer.flow];
    Channel& channel = task_.channels[own->second];
    channel.remote_data = peer.data;
    if (flow.path == Path::kNic) {
      queues_.at(own->second)
          .connect(peer.endpoint, {flow.dscp(), job.transport().ack_timeout, job.transport().retry_count});
    } else if (!peer.sends) {
      channel.remote_data.address = reinterpret_cast<std::uintptr_t>(peers_.at(flow.destination).get());
    }
    channel.remote_signal = channel.remote_data + peer.signal_offset;
  }
}

}  // namespace verbatim::rank
