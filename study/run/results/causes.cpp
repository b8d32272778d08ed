// A congestion tree is the set of links that were blocked, by PFC pauses or a lack of credits, because one
// link could not carry all its traffic. That link is the tree's root. LinkMonitor finds the trees.
#include "study/run/results/causes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

// These four values are arbitrary. They affect only the explanation, and no metric.
constexpr std::size_t kMaxNamedFlows = 5;
constexpr std::size_t kMaxExplainedTrees = 8;
// A link's rate has limited a flow only if the link was busy for at least this fraction of the flow's time.
constexpr double kMinLimitingUtilization = 0.6;
// Links with at least this fraction of the highest utilization on a path count as equally busy.
constexpr double kEquallyBusyRatio = 0.9;

std::string count_with_noun(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

class CauseFinder {
 public:
  CauseFinder(const Scenario& scenario, const Result& result, const LinkMonitor& links,
              const RunMonitor& monitor, Time origin)
      : scenario_(scenario), result_(result), links_(links), monitor_(monitor), origin_(origin) {
    for (const FlowResult& flow : result.flows) {
      if (flow.qp != 0) flows_by_qp_[make_qp_key(flow.nic, flow.qp)] = &flow;
    }
  }

  std::vector<std::string> find() && {
    // A flow that started and never completed counts as the slowest, and one that never started as the
    // fastest.
    const auto slowest = std::ranges::max_element(result_.flows, {}, [](const FlowResult& flow) {
      return flow.start ? flow.completion_time.value_or(kNever) : Time::min();
    });
    if (slowest != result_.flows.end() && slowest->start) explain_slowest_flow(*slowest);

    const auto deadlock = std::ranges::find(result_.findings, check::rule::kDeadlock.name,
                                            [](const check::Finding& finding) { return finding.rule.name; });
    if (deadlock != result_.findings.end()) {
      // The back-pressure of a deadlock forms a cycle, so there is no root to name.
      add_sentence("There was {}.", deadlock->message);
    } else {
      explain_worst_trees();
    }
    return std::move(sentences_);
  }

 private:
  using LinkId = LinkMonitor::LinkId;
  using QpOnLink = LinkMonitor::QpOnLink;
  using CongestionTree = LinkMonitor::CongestionTree;
  using FlowList = std::vector<const FlowResult*>;
  using FlowPath = std::vector<const QpOnLink*>;  // Has an entry for each link that one flow used.

  template <class... Arguments>
  void add_sentence(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    sentences_.push_back(fmt::format(format, std::forward<Arguments>(arguments)...));
  }

  std::string node_name(fabric::NodeId node) const { return scenario_.cluster.topology.name(node); }

  std::string describe_link(LinkId link) const {
    const LinkStatistics& statistics = links_.statistics(link);
    return fmt::format("the link from {} to {}", node_name(statistics.from), node_name(statistics.to));
  }

  static std::string describe_ranks(const FlowResult& flow) {
    return fmt::format("rank {} to {}", flow.source,
                       flow.destination ? fmt::format("rank {}", *flow.destination) : "the switches");
  }

  // Names the largest flows, and counts the rest.
  std::string describe_flows(FlowList flows) const {
    std::ranges::sort(flows, [](const FlowResult* left, const FlowResult* right) {
      return left->bytes != right->bytes ? left->bytes > right->bytes : left < right;
    });
    // The kinds of fabric with shared buffers are the Ethernet ones, where ECMP hashes the UDP source port.
    const bool has_udp_ports = scenario_.cluster.switches.kind->has_shared_buffer;
    std::string text;
    for (std::size_t i = 0; i < std::min(flows.size(), kMaxNamedFlows); ++i) {
      const FlowResult& flow = *flows[i];
      const std::string port = has_udp_ports ? fmt::format(", port {}", flow.source_port) : "";
      if (i > 0) text += ", ";
      text += fmt::format("{} ({}, QP {:#x}{})", describe_ranks(flow), result_.workloads[flow.workload].name,
                          flow.qp, port);
    }
    if (flows.size() > kMaxNamedFlows) text += fmt::format(", and {} more", flows.size() - kMaxNamedFlows);
    return text;
  }

  void explain_slowest_flow(const FlowResult& flow) {
    const std::string subject =
        fmt::format("{} ({} of {})", describe_ranks(flow), format_size(static_cast<double>(flow.bytes)),
                    result_.workloads[flow.workload].name);
    if (flow.completion_time) {
      add_sentence("The slowest flow, {}, took {}.", subject, format_time(*flow.completion_time));
    } else {
      add_sentence("The flow from {} never completed: its status is {}.", subject, flow.status);
    }
    if (flow.qp == 0) {
      add_sentence("It crossed only its host's NVLink.");
      return;
    }

    FlowPath path;
    for (const QpOnLink& usage : links_.qps_on_links()) {
      if (usage.qp == make_qp_key(flow.nic, flow.qp)) path.push_back(&usage);
    }
    const QpRecord* record = monitor_.find_by_nic(flow.nic, flow.qp);
    const bool was_throttled = record != nullptr && record->cnps > 0;
    if (flow.completion_time && !path.empty()) explain_bottleneck(*flow.completion_time, path, was_throttled);
    if (was_throttled) {
      add_sentence("Congestion control slowed the flow: its sender received {}.",
                   count_with_noun(record->cnps, "congestion notification"));
    }
    if (record != nullptr && record->drops > 0) {
      add_sentence("The flow lost {}, the last at {}, and retransmitted {}.",
                   count_with_noun(record->drops, "packet"), node_name(record->last_drop_node),
                   record->retransmits);
    }
    explain_unrelated_back_pressure(path);
  }

  // Names the first congestion tree that blocked the flow although the flow does not use the tree's root.
  void explain_unrelated_back_pressure(const FlowPath& path) {
    for (const auto& [root, tree] : links_.trees_by_root()) {
      bool uses_root = false;
      bool is_affected = false;
      for (const QpOnLink* usage : path) {
        uses_root |= usage->link == root;
        is_affected |= was_blocked_by(*usage, tree);
      }
      if (is_affected && !uses_root) {
        add_sentence("The flow was blocked by back-pressure from {}, which it does not use.",
                     describe_link(root));
        return;
      }
    }
  }

  void explain_bottleneck(Time flow_time, const FlowPath& path, bool was_throttled) {
    const auto utilization = [&](const QpOnLink* usage) {
      return nanoseconds(usage->link_busy_at_end - usage->link_busy_at_begin) / nanoseconds(flow_time);
    };
    double max_utilization = 0;
    for (const QpOnLink* usage : path) max_utilization = std::max(max_utilization, utilization(usage));
    const bool has_busy_link = max_utilization >= kMinLimitingUtilization;

    // The bottleneck is normally one of the busiest links: the one that marked the most packets, and then the
    // one with the longest queue. Congestion control may leave all links underused, and then marks on any
    // link count.
    const QpOnLink& bottleneck = *std::ranges::max(path, {}, [&](const QpOnLink* usage) {
      const bool is_among_busiest = utilization(usage) >= kEquallyBusyRatio * max_utilization;
      const bool do_marks_count = is_among_busiest || (was_throttled && !has_busy_link);
      return std::tuple(do_marks_count ? usage->ecn_marks : 0, is_among_busiest,
                        links_.statistics(usage->link).queue_peak_bytes, utilization(usage));
    });
    const double busy_percent = 100 * utilization(&bottleneck);
    const bool was_throttled_there = was_throttled && bottleneck.ecn_marks > 0;
    if (!has_busy_link && !was_throttled_there) {
      add_sentence(
          "No link's rate limited it: the busiest on its path, {}, was sending for {:.0f}% of that time.",
          describe_link(bottleneck.link), busy_percent);
      return;
    }

    const LinkStatistics& link = links_.statistics(bottleneck.link);
    std::string evidence;
    if (link.queue_peak_bytes > 0)
      evidence += ", and whose queue reached " + format_size(static_cast<double>(link.queue_peak_bytes));
    if (bottleneck.ecn_marks > 0)
      evidence += fmt::format(" and marked {} of the flow's packets", bottleneck.ecn_marks);
    add_sentence("It was limited by {} ({}), which was sending for {:.0f}% of that time{}.",
                 describe_link(bottleneck.link), format_exact(link.rate), std::min(busy_percent, 100.0),
                 evidence);
    explain_collisions(bottleneck);
  }

  // Names the other flows that used the bottleneck link at the same time.
  void explain_collisions(const QpOnLink& bottleneck) {
    FlowList others;
    for (const QpOnLink& other : links_.qps_on_links()) {
      if (other.link != bottleneck.link || other.qp == bottleneck.qp) continue;
      const bool overlaps = other.begin < bottleneck.end && bottleneck.begin < other.end;
      if (overlaps && flows_by_qp_.contains(other.qp)) others.push_back(flows_by_qp_.at(other.qp));
    }
    if (others.empty()) {
      add_sentence("It had that link to itself.");
    } else {
      add_sentence("{} collided with it there: {}.", count_with_noun(others.size(), "other QP"),
                   describe_flows(others));
    }
  }

  // Returns whether `tree` blocked the link of `usage` while that QP's flow was in progress.
  bool was_blocked_by(const QpOnLink& usage, const CongestionTree& tree) const {
    const auto blocked_link = tree.blocked_links.find(usage.link);
    const auto found = flows_by_qp_.find(usage.qp);
    if (blocked_link == tree.blocked_links.end() || found == flows_by_qp_.end()) return false;
    const LinkMonitor::BlockedInterval& blocked = blocked_link->second;
    const FlowResult& flow = *found->second;
    const bool began_before_unblocked = origin_ + flow.start.value_or(Time{}) < blocked.end;
    const bool ended_after_blocked = !flow.completion_time || usage.end > blocked.begin;
    return began_before_unblocked && ended_after_blocked;
  }

  // Explains the trees whose links were blocked for the longest total time.
  void explain_worst_trees() {
    struct RankedTree {
      LinkId root;
      Time blocked_time;
    };
    std::vector<RankedTree> ranked;
    for (const auto& [root, tree] : links_.trees_by_root()) {
      Time blocked_time{};
      for (const auto& [link, interval] : tree.blocked_links)
        blocked_time += links_.statistics(link).blocked_time;
      if (!tree.blocked_links.empty()) ranked.push_back({.root = root, .blocked_time = blocked_time});
    }
    std::ranges::stable_sort(ranked, std::greater{}, &RankedTree::blocked_time);
    for (std::size_t i = 0; i < std::min(ranked.size(), kMaxExplainedTrees); ++i)
      explain_tree(ranked[i].root, links_.trees_by_root().at(ranked[i].root));
    if (ranked.size() > kMaxExplainedTrees) {
      add_sentence("Links were blocked for less time in {}.",
                   count_with_noun(ranked.size() - kMaxExplainedTrees, "more such tree"));
    }
  }

  // A victim is a flow that the tree blocked although it does not use the root link.
  void explain_tree(LinkId root, const CongestionTree& tree) {
    std::unordered_set<QpKey> root_qps;
    std::set<QpKey> blocked_qps;
    for (const QpOnLink& usage : links_.qps_on_links()) {
      if (usage.link == root) root_qps.insert(usage.qp);
      if (was_blocked_by(usage, tree)) blocked_qps.insert(usage.qp);
    }
    const fabric::NodeId root_receiver = links_.statistics(root).to;
    FlowList victims;
    for (const QpKey qp : blocked_qps) {
      const FlowResult* flow = flows_by_qp_.at(qp);
      // A flow whose packets are all stuck before the root has not used the root yet, but is still no victim.
      const bool is_bound_for_root =
          flow->destination && scenario_.cluster.host.nic_of_rank(*flow->destination) == root_receiver;
      if (!root_qps.contains(qp) && !is_bound_for_root) victims.push_back(flow);
    }

    Time begin = kNever;
    Time end{};
    for (const auto& [link, interval] : tree.blocked_links) {
      begin = std::min(begin, interval.begin);
      end = std::max(end, interval.end);
    }
    const char* tree_kind =
        scenario_.cluster.switches.kind->uses_credits ? "tree of links without credits" : "pause tree";
    const std::string root_text =
        tree.is_caused_by_receiver
            ? fmt::format("{}, which could not keep up with its incoming packets", node_name(root_receiver))
            : fmt::format("{}, which carried {}", describe_link(root),
                          count_with_noun(root_qps.size(), "QP"));
    const std::string victims_text =
        victims.empty()
            ? "It had no victims: every flow that it blocked was bound for the root."
            : fmt::format("Its victims, which do not cross the root, were {}.", describe_flows(victims));
    add_sentence("A {} had its root at {}. The tree blocked {} between {} and {}. {}", tree_kind, root_text,
                 count_with_noun(tree.blocked_links.size(), "link"),
                 format_time(std::max(begin - origin_, Time{})),
                 tree.lasts_to_end ? "the end of the run" : format_time(end - origin_), victims_text);
  }

  const Scenario& scenario_;
  const Result& result_;
  const LinkMonitor& links_;
  const RunMonitor& monitor_;
  Time origin_;
  std::unordered_map<QpKey, const FlowResult*> flows_by_qp_;
  std::vector<std::string> sentences_;
};

}  // namespace

std::vector<std::string> find_causes(const Scenario& scenario, const Result& result, const LinkMonitor& links,
                                     const RunMonitor& monitor, Time origin) {
  return CauseFinder(scenario, result, links, monitor, origin).find();
}

}  // namespace verbatim::study
