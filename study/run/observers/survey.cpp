#include "study/run/observers/survey.hpp"

#include <boost/unordered/unordered_flat_map.hpp>

#include "emu/fabric/switches/scheduled_switch.hpp"

namespace verbatim::study {
namespace {

using fabric::Packet;
using fabric::Port;
using Bin = LinkUse::Bin;

// When a run outgrows them, each two become one.
constexpr std::int64_t kMostBins = 128;
// Looking through a switch's whole buffer for each pause would take too long.
constexpr Time kBlockerLife = 10us;

void fold(std::vector<Bin>& bins) {
  bins.resize((bins.size() + 1) / 2 * 2);
  for (std::size_t at = 0; at < bins.size(); at += 2) {
    const Bin a = bins[at];
    const Bin b = bins[at + 1];
    bins[at / 2] = {a.busy + b.busy, a.held + b.held, std::max(a.queue_peak, b.queue_peak),
                    b.queue_left < 0 ? a.queue_left : b.queue_left};
  }
  bins.resize(bins.size() / 2);
}

}  // namespace

struct Survey::Index {
  boost::unordered_flat_map<const Port*, Link> links;
  boost::unordered_flat_map<std::pair<Qp, Link>, std::uint32_t> crossings;
};

Survey::Survey(machine::Cluster& cluster) : cluster_(cluster), index_(std::make_unique<Index>()) {}
Survey::~Survey() = default;

const fabric::Switch* Survey::switch_of(const Port& port) const {
  const fabric::NodeId node = port.node().id();
  return node < cluster_.nics() ? nullptr : cluster_.fabric().switches()[node - cluster_.nics()].get();
}

Survey::Link Survey::link_of(const Port& port) {
  const auto [entry, added] = index_->links.try_emplace(&port, static_cast<Link>(links_.size()));
  if (added) links_.push_back({{port.node().id(), port.peer().node().id(), port.link().rate}});
  return entry->second;
}

// A read's data counts for the QP that asked for it.
Survey::Crossing& Survey::crossing(Link link, const Packet& packet) {
  const Qp qp = traits(packet.rdma().opcode).operation == fabric::Operation::kReadResponse
                    ? qp_of(packet.route.destination, packet.rdma().destination_qp)
                    : qp_of(packet.route.source, packet.work.qp);
  const auto [entry, added] =
      index_->crossings.try_emplace({qp, link}, static_cast<std::uint32_t>(crossings_.size()));
  if (added) crossings_.push_back({qp, link, 0, now(), now(), use(link).busy, use(link).busy});
  return crossings_[entry->second];
}

Bin& Survey::bin(LinkUse& use, Time time) {
  if (!start_) start_ = time;
  end_ = std::max(end_, time);
  const std::int64_t since = std::max(time - *start_, Time{}).count();
  for (; since >> log_bin_ >= kMostBins; ++log_bin_) {
    for (Watched& link : links_) fold(link.use.bins);
  }
  const auto index = static_cast<std::size_t>(since >> log_bin_);
  if (index >= use.bins.size()) use.bins.resize(index + 1);
  return use.bins[index];
}

void Survey::spread(LinkUse& use, float Bin::*field, Time from, Time to) {
  const Time start = start_.value_or(from);
  start_ = start;
  bin(use, to);
  while (from < to) {
    const std::int64_t index = std::max(from - start, Time{}).count() >> log_bin_;
    const Time until = std::min(to, start + Time((index + 1) << log_bin_));
    use.bins[static_cast<std::size_t>(index)].*field += 1e-3F * static_cast<float>((until - from).count());
    from = until;
  }
}

void Survey::sample_queue(LinkUse& use, std::uint64_t bytes) {
  Bin& current = bin(use, now());
  use.queue_peak = std::max(use.queue_peak, bytes);
  current.queue_left = static_cast<float>(bytes);
  current.queue_peak = std::max(current.queue_peak, current.queue_left);
}

void Survey::sent(const Port& port, const Packet& packet) {
  const Link link = link_of(port);
  Watched& watched = links_[link];
  const Time end = now() + port.link().rate.time_for(packet.wire_bytes);
  if (packet.part.carries_data) {
    Crossing& own = crossing(link, packet);
    own.last = end;
    own.busy_after = watched.use.busy + (end - now());
  }
  watched.use.busy += end - now();
  watched.use.rate = port.link().rate;
  spread(watched.use, &Bin::busy, now(), end);
  const fabric::Switch* at = switch_of(port);
  if (at == nullptr) return;
  const std::uint64_t queued = at->queued(port.index());
  sample_queue(watched.use, queued);
  if (packet.is_cell()) {
    // What waits for a port of a scheduled fabric waits at the ingress.
    const auto& cell = std::get<fabric::Cell>(packet.body);
    if (std::holds_alternative<fabric::Cell::Request>(cell.content))
      sample_queue(links_[link_of(cell.voq->egress->port(cell.voq->egress_port))].use, cell.voq->bytes);
    return;
  }
  // Want of credits shows only as a gap before a packet that was waiting.
  if (watched.due && now() > *watched.due && port.uses_credits()) {
    begin_hold(port);
    end_hold(link, *watched.due, now());
  }
  watched.due = queued > 0 ? std::optional(end) : std::nullopt;
  if (queued == 0 && watched.paused == 0) watched.root.reset();
}

void Survey::dropped(const Port& port, const Packet& /*packet*/, fabric::DropReason /*reason*/) {
  ++links_[link_of(port)].use.drops;
}

void Survey::marked(const Port& port, const Packet& packet) {
  if (!cluster_.fabric().kind().has_voqs) ++crossing(link_of(port), packet).marks;
}

void Survey::find_blockers(const fabric::Switch& at) {
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint64_t> waiting;  // by ingress and egress
  at.for_each_waiting([&](const Port& egress, Time /*since*/, const Packet& packet) {
    waiting[{packet.ingress_port, egress.index()}] += packet.wire_bytes;
  });
  std::vector<std::uint64_t> most(at.ports());
  for (const auto& [ports, bytes] : waiting) {
    // They stay the longer, the longer their queue is.
    const std::uint64_t weight = bytes * at.queued(ports.second);
    if (weight <= most[ports.first]) continue;
    most[ports.first] = weight;
    const Link blocker = link_of(at.port(ports.second));
    Watched& feeder = links_[link_of(at.port(ports.first).peer())];
    feeder.blocker = blocker;
    feeder.blocker_as_of = now();
  }
}

// The link joins the tree of the queue in which its packets wait, or that queue is the root of a new one.
void Survey::begin_hold(const Port& held) {
  const Link link = link_of(held);
  Watched& watched = links_[link];
  const fabric::Switch* next = switch_of(held.peer());
  if (next == nullptr) {
    watched.root = link;
    trees_[link].receiver_paused = true;
    return;
  }
  if (!watched.blocker || watched.blocker_as_of + kBlockerLife < now()) {
    watched.blocker_as_of = now();
    find_blockers(*next);
  }
  if (watched.blocker) watched.root = links_[*watched.blocker].root.value_or(*watched.blocker);
}

void Survey::end_hold(Link link, Time from, Time to) {
  Watched& watched = links_[link];
  if (to <= from) return;
  watched.use.held += to - from;
  spread(watched.use, &Bin::held, from, to);
  if (watched.root) trees_[*watched.root].held.try_emplace(link, from, to).first->second.second = to;
}

void Survey::paused(const Port& port, unsigned priority, std::uint16_t quanta) {
  const Port& held = port.peer();
  const Link link = link_of(held);
  Watched& watched = links_[link];
  const unsigned before = watched.paused;
  watched.paused =
      static_cast<std::uint8_t>(quanta != 0 ? before | 1U << priority : before & ~(1U << priority));
  if (const fabric::Switch* at = switch_of(held)) sample_queue(watched.use, at->queued(held.index()));
  if (before == 0 && watched.paused != 0) {
    watched.paused_at = now();
    begin_hold(held);
  } else if (before != 0 && watched.paused == 0) {
    end_hold(link, watched.paused_at, now());
  }
}

void Survey::stop(Time end) {
  for (Link link = 0; link < links_.size(); ++link) {
    Watched& watched = links_[link];
    if (std::exchange(watched.paused, 0) == 0) continue;
    end_hold(link, watched.paused_at, end);
    if (watched.root) trees_[*watched.root].lasts = true;
  }
}

TrafficView Survey::view(Time origin) && {
  if (!start_) return {};
  const Time length(std::int64_t{1} << log_bin_);
  TrafficView view{*start_ - origin, length, static_cast<std::size_t>((end_ - *start_) / length) + 1,
                   end_ - *start_,   {},     {}};
  for (Watched& link : links_) {
    link.use.bins.resize(view.bins);
    float left = 0;
    for (Bin& each : link.use.bins) {
      each.queue_peak = std::max(each.queue_peak, left);
      if (each.queue_left >= 0) left = each.queue_left;
    }
    view.links.push_back(std::move(link.use));
  }
  return view;
}

}  // namespace verbatim::study
