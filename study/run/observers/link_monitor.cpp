// A link is "blocked" while a PFC pause or a lack of credits stops it. A congestion tree is the set of links
// that one overloaded link, its root, has blocked. A bin is one interval of simulated time in a link's
// statistics.
#include "study/run/observers/link_monitor.hpp"

#include <boost/unordered/unordered_flat_map.hpp>

#include "emu/fabric/switches/scheduled_switch.hpp"

namespace verbatim::study {
namespace {

using fabric::Packet;
using fabric::Port;
using Bin = LinkStatistics::Bin;

// When a run needs more bins than this, the width of all bins doubles.
constexpr std::int64_t kMaxBins = 128;
// A link's downstream bottleneck is the link of the next switch at which its packets mainly wait. It is
// looked up at most once in this much simulated time, since scanning a switch's buffer at every pause is
// slow.
constexpr Time kBottleneckCacheTime = 10us;
constexpr float kNanosecondsPerPicosecond = 1e-3F;

void merge_adjacent_bins(std::vector<Bin>& bins) {
  if (bins.size() % 2 != 0) bins.emplace_back();
  for (std::size_t i = 0; i < bins.size(); i += 2) {
    const Bin earlier = bins[i];
    const Bin later = bins[i + 1];
    const bool has_later_sample = later.final_queue_bytes >= 0;
    bins[i / 2] = {
        .busy_ns = earlier.busy_ns + later.busy_ns,
        .blocked_ns = earlier.blocked_ns + later.blocked_ns,
        .queue_peak_bytes = std::max(earlier.queue_peak_bytes, later.queue_peak_bytes),
        .final_queue_bytes = has_later_sample ? later.final_queue_bytes : earlier.final_queue_bytes};
  }
  bins.resize(bins.size() / 2);
}

}  // namespace

struct LinkMonitor::Indexes {
  boost::unordered_flat_map<const Port*, LinkId> links;
  boost::unordered_flat_map<std::pair<QpKey, LinkId>, std::uint32_t> qps_on_links;
};

LinkMonitor::LinkMonitor(machine::Cluster& cluster)
    : cluster_(cluster), indexes_(std::make_unique<Indexes>()) {}
LinkMonitor::~LinkMonitor() = default;

// Node ids count the NICs first, and then the switches.
const fabric::Switch* LinkMonitor::switch_of(const Port& port) const {
  const fabric::NodeId node = port.node().id();
  return node < cluster_.nic_count() ? nullptr
                                     : cluster_.fabric().switches()[node - cluster_.nic_count()].get();
}

LinkMonitor::LinkId LinkMonitor::link_from(const Port& port) {
  const auto [entry, is_new] = indexes_->links.try_emplace(&port, static_cast<LinkId>(links_.size()));
  if (is_new) {
    links_.push_back(
        {.statistics = {.from = port.node().id(), .to = port.peer().node().id(), .rate = port.link().rate}});
  }
  return entry->second;
}

LinkMonitor::QpOnLink& LinkMonitor::qp_on_link(LinkId link, const Packet& packet) {
  // The data of a read counts for the QP that requested it.
  const QpKey qp = traits(packet.rdma().opcode).operation == fabric::Operation::kReadResponse
                       ? make_qp_key(packet.route.destination, packet.rdma().destination_qp)
                       : make_qp_key(packet.route.source, packet.work.qp);
  const auto [entry, is_new] =
      indexes_->qps_on_links.try_emplace({qp, link}, static_cast<std::uint32_t>(qps_on_links_.size()));
  if (is_new) {
    const Time link_busy = statistics(link).busy_time;
    qps_on_links_.push_back({.qp = qp,
                             .link = link,
                             .begin = now(),
                             .end = now(),
                             .link_busy_at_begin = link_busy,
                             .link_busy_at_end = link_busy});
  }
  return qps_on_links_[entry->second];
}

// Returns the bin that covers `time`, after adding and widening bins as necessary.
Bin& LinkMonitor::bin_at(LinkStatistics& link, Time time) {
  if (!first_event_) first_event_ = time;
  last_event_ = std::max(last_event_, time);
  const std::int64_t offset_ps = std::max(time - *first_event_, Time{}).count();
  while ((offset_ps >> log2_bin_width_ps_) >= kMaxBins) {
    for (LinkState& state : links_) merge_adjacent_bins(state.statistics.bins);
    ++log2_bin_width_ps_;
  }
  const auto index = static_cast<std::size_t>(offset_ps >> log2_bin_width_ps_);
  if (index >= link.bins.size()) link.bins.resize(index + 1);
  return link.bins[index];
}

// Adds to each bin the part of the interval that falls within it.
void LinkMonitor::add_interval_to_bins(LinkStatistics& link, float Bin::*field_ns, Time begin, Time end) {
  const Time first_event = first_event_.value_or(begin);
  first_event_ = first_event;
  bin_at(link, end);  // Creates all the bins that the loop needs.
  while (begin < end) {
    const std::int64_t index = std::max(begin - first_event, Time{}).count() >> log2_bin_width_ps_;
    const Time bin_end = first_event + Time((index + 1) << log2_bin_width_ps_);
    const Time part_end = std::min(end, bin_end);
    const auto part_ps = static_cast<float>((part_end - begin).count());
    link.bins[static_cast<std::size_t>(index)].*field_ns += kNanosecondsPerPicosecond * part_ps;
    begin = part_end;
  }
}

void LinkMonitor::sample_queue(LinkStatistics& link, std::uint64_t bytes) {
  Bin& bin = bin_at(link, now());
  link.queue_peak_bytes = std::max(link.queue_peak_bytes, bytes);
  bin.final_queue_bytes = static_cast<float>(bytes);
  bin.queue_peak_bytes = std::max(bin.queue_peak_bytes, bin.final_queue_bytes);
}

void LinkMonitor::sent(const Port& port, const Packet& packet) {
  const LinkId link = link_from(port);
  LinkState& state = links_[link];
  const Time wire_time = port.link().rate.time_for(packet.wire_bytes);
  const Time end = now() + wire_time;
  if (packet.part.carries_data) {
    QpOnLink& usage = qp_on_link(link, packet);
    usage.end = end;
    usage.link_busy_at_end = state.statistics.busy_time + wire_time;
  }
  state.statistics.busy_time += wire_time;
  state.statistics.rate = port.link().rate;
  add_interval_to_bins(state.statistics, &Bin::busy_ns, now(), end);

  const fabric::Switch* sender = switch_of(port);
  if (sender == nullptr) return;
  const std::uint64_t queued_bytes = sender->queued_bytes(port.index());
  sample_queue(state.statistics, queued_bytes);
  if (packet.is_cell()) {
    // In a scheduled fabric, the packets for an egress port wait in a virtual output queue (VOQ) at the
    // ingress switch. The cell with which that switch asks to send shows that VOQ's depth, which counts as
    // the egress port's queue.
    const auto& cell = std::get<fabric::Cell>(packet.body);
    if (std::holds_alternative<fabric::Cell::Request>(cell.content))
      sample_queue(links_[link_from(cell.voq->egress->port(cell.voq->egress_port))].statistics,
                   cell.voq->bytes);
    return;
  }
  // No event announces a lack of credits. It shows only as a queued packet that leaves later than it could
  // have.
  if (state.next_send_time && now() > *state.next_send_time && port.uses_credits()) {
    join_congestion_tree(port);
    add_blocked_period(link, *state.next_send_time, now());
  }
  state.next_send_time = queued_bytes > 0 ? std::optional(end) : std::nullopt;
  if (queued_bytes == 0 && state.paused_priorities == 0) state.tree_root.reset();
}

void LinkMonitor::dropped(const Port& port, const Packet& /*packet*/, fabric::DropReason /*reason*/) {
  ++links_[link_from(port)].statistics.drops;
}

void LinkMonitor::marked(const Port& port, const Packet& packet) {
  if (!cluster_.fabric().kind().has_voqs) ++qp_on_link(link_from(port), packet).ecn_marks;
}

// Scans a switch's buffer, and finds for each incoming link the egress link at which its packets mainly wait.
void LinkMonitor::update_downstream_bottlenecks(const fabric::Switch& next_switch) {
  struct PortPair {
    std::uint32_t ingress;
    std::uint32_t egress;
    auto operator<=>(const PortPair&) const = default;
  };
  std::map<PortPair, std::uint64_t> waiting_bytes;
  next_switch.for_each_waiting([&](const Port& egress, Time /*since*/, const Packet& packet) {
    waiting_bytes[{.ingress = packet.ingress_port, .egress = egress.index()}] += packet.wire_bytes;
  });
  std::vector<std::uint64_t> max_weight_by_ingress(next_switch.port_count());
  for (const auto& [ports, bytes] : waiting_bytes) {
    // Bytes in a longer queue occupy the buffer for longer, so they weigh more.
    const std::uint64_t weight = bytes * next_switch.queued_bytes(ports.egress);
    if (weight <= max_weight_by_ingress[ports.ingress]) continue;
    max_weight_by_ingress[ports.ingress] = weight;
    const LinkId egress_link = link_from(next_switch.port(ports.egress));
    LinkState& incoming = links_[link_from(next_switch.port(ports.ingress).peer())];
    incoming.downstream_bottleneck = egress_link;
    incoming.bottleneck_update_time = now();
  }
}

// A blocked link joins the tree of its downstream bottleneck. If the bottleneck is in no tree, it becomes the
// root of one.
void LinkMonitor::join_congestion_tree(const Port& blocked_port) {
  const LinkId link = link_from(blocked_port);
  LinkState& state = links_[link];
  const fabric::Switch* next_switch = switch_of(blocked_port.peer());
  if (next_switch == nullptr) {
    // A NIC has paused the link, so the link itself is the root.
    state.tree_root = link;
    trees_by_root_[link].is_caused_by_receiver = true;
    return;
  }
  if (!state.downstream_bottleneck || state.bottleneck_update_time + kBottleneckCacheTime < now()) {
    state.bottleneck_update_time = now();
    update_downstream_bottlenecks(*next_switch);
  }
  if (const std::optional<LinkId> bottleneck = state.downstream_bottleneck)
    state.tree_root = links_[*bottleneck].tree_root.value_or(*bottleneck);
}

void LinkMonitor::add_blocked_period(LinkId link, Time begin, Time end) {
  if (end <= begin) return;
  LinkState& state = links_[link];
  state.statistics.blocked_time += end - begin;
  add_interval_to_bins(state.statistics, &Bin::blocked_ns, begin, end);
  if (!state.tree_root) return;
  CongestionTree& tree = trees_by_root_[*state.tree_root];
  const auto entry = tree.blocked_links.try_emplace(link, BlockedInterval{.begin = begin, .end = end}).first;
  entry->second.end = end;
}

// `port` has sent a PFC frame, which pauses the link towards it. Zero quanta end the pause.
void LinkMonitor::paused(const Port& port, unsigned priority, std::uint16_t quanta) {
  const Port& paused_port = port.peer();
  const LinkId link = link_from(paused_port);
  LinkState& state = links_[link];
  const bool was_paused = state.paused_priorities != 0;
  const unsigned priority_bit = 1U << priority;
  if (quanta != 0) {
    state.paused_priorities |= priority_bit;
  } else {
    state.paused_priorities &= ~priority_bit;
  }
  const bool is_paused = state.paused_priorities != 0;

  if (const fabric::Switch* paused_switch = switch_of(paused_port))
    sample_queue(state.statistics, paused_switch->queued_bytes(paused_port.index()));
  if (is_paused && !was_paused) {
    state.pause_begin = now();
    join_congestion_tree(paused_port);
  } else if (was_paused && !is_paused) {
    add_blocked_period(link, state.pause_begin, now());
  }
}

void LinkMonitor::finish(Time end) {
  for (LinkId link = 0; link < links_.size(); ++link) {
    LinkState& state = links_[link];
    if (state.paused_priorities == 0) continue;
    state.paused_priorities = 0;
    add_blocked_period(link, state.pause_begin, end);
    if (state.tree_root) trees_by_root_[*state.tree_root].lasts_to_end = true;
  }
}

FabricStatistics LinkMonitor::to_statistics(Time origin) && {
  if (!first_event_) return {};
  const Time bin_width(std::int64_t{1} << log2_bin_width_ps_);
  const Time duration = last_event_ - *first_event_;
  FabricStatistics all{.start = *first_event_ - origin,
                       .bin_width = bin_width,
                       .bin_count = static_cast<std::size_t>(duration / bin_width) + 1,
                       .duration = duration};
  for (LinkState& state : links_) {
    state.statistics.bins.resize(all.bin_count);
    // A queue keeps its depth until the next sample, so each bin inherits the last sample before it.
    float inherited_bytes = 0;
    for (Bin& bin : state.statistics.bins) {
      bin.queue_peak_bytes = std::max(bin.queue_peak_bytes, inherited_bytes);
      if (bin.final_queue_bytes >= 0) inherited_bytes = bin.final_queue_bytes;
    }
    all.links.push_back(std::move(state.statistics));
  }
  return all;
}

}  // namespace verbatim::study
