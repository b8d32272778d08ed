#include "study/run/results/causes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

using Crossing = Survey::Crossing;
using Flows = std::vector<const FlowResult*>;

constexpr std::size_t kMostNamed = 5;
constexpr std::size_t kMostTrees = 8;
// A link that idles for more of a flow's time than this allows has not limited it.
constexpr double kBusyEnough = 0.6;

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

class Diagnosis {
 public:
  Diagnosis(const Scenario& scenario, const Result& result, const Survey& survey, const Monitor& monitor,
            Time origin)
      : scenario_(scenario), result_(result), survey_(survey), monitor_(monitor), origin_(origin) {
    for (const FlowResult& flow : result.flows) {
      if (flow.qp != 0) flows_[Survey::qp_of(flow.nic, flow.qp)] = &flow;
    }
  }

  std::vector<std::string> sentences() && {
    const auto slowest = std::ranges::max_element(result_.flows, {}, [](const FlowResult& flow) {
      return flow.start ? flow.completion_time.value_or(kNever) : Time::min();
    });
    if (slowest != result_.flows.end() && slowest->start) explain(*slowest);
    // A cycle has no root.
    if (const auto deadlock = std::ranges::find(result_.findings, check::rule::kDeadlock.name,
                                                [](const check::Finding& each) { return each.rule.name; });
        deadlock != result_.findings.end()) {
      say("There was {}.", deadlock->message);
      return std::move(sentences_);
    }
    std::vector<std::pair<Time, Survey::Link>> roots;
    for (const auto& [root, tree] : survey_.trees()) {
      Time held{};
      for (const auto& [link, times] : tree.held) held += survey_.use(link).held;
      if (!tree.held.empty()) roots.emplace_back(-held, root);
    }
    std::ranges::sort(roots);
    for (std::size_t at = 0; at < std::min(roots.size(), kMostTrees); ++at)
      explain(roots[at].second, survey_.trees().at(roots[at].second));
    if (roots.size() > kMostTrees)
      say("There were {} more, in which links were held for less time.",
          counted(roots.size() - kMostTrees, "such tree"));
    return std::move(sentences_);
  }

 private:
  template <class... Arguments>
  void say(fmt::format_string<Arguments...> form, Arguments&&... arguments) {
    sentences_.push_back(fmt::format(form, std::forward<Arguments>(arguments)...));
  }

  std::string name(Survey::Link link) const {
    const fabric::Topology& topology = scenario_.cluster.topology;
    return fmt::format("the link from {} to {}", topology.name(survey_.use(link).from),
                       topology.name(survey_.use(link).to));
  }

  static std::string name(const FlowResult& flow) {
    return fmt::format("rank {} to {}", flow.source,
                       flow.destination ? fmt::format("rank {}", *flow.destination) : "the switches");
  }

  std::string list(Flows flows) const {
    std::ranges::sort(flows, {}, [](const FlowResult* flow) { return std::pair(~flow->bytes, flow); });
    std::string text;
    for (std::size_t at = 0; at < std::min(flows.size(), kMostNamed); ++at) {
      const FlowResult& flow = *flows[at];
      text += fmt::format("{}{} ({}, QP {:#x}", at > 0 ? ", " : "", name(flow),
                          result_.workloads[flow.workload].name, flow.qp);
      text += scenario_.cluster.switches.kind->has_shared_buffer
                  ? fmt::format(", port {})", flow.source_port)
                  : ")";
    }
    return flows.size() > kMostNamed ? fmt::format("{}, and {} more", text, flows.size() - kMostNamed) : text;
  }

  void explain(const FlowResult& flow) {
    const std::string subject =
        fmt::format("{} ({} of {})", name(flow), show_size(static_cast<double>(flow.bytes)),
                    result_.workloads[flow.workload].name);
    flow.completion_time ? say("The slowest flow, {}, took {}.", subject, show_time(*flow.completion_time))
                         : say("The flow from {} never completed: its status is {}.", subject, flow.status);
    if (flow.qp == 0) return say("It crossed only its host's NVLink.");
    std::vector<const Crossing*> path;
    for (const Crossing& crossing : survey_.crossings()) {
      if (crossing.qp == Survey::qp_of(flow.nic, flow.qp)) path.push_back(&crossing);
    }
    const QpRecord* record = monitor_.find_on(flow.nic, flow.qp);
    const bool throttled = record != nullptr && record->cnps > 0;
    if (flow.completion_time && !path.empty()) explain_limit(*flow.completion_time, path, throttled);
    if (throttled)
      say("Congestion control slowed it: its sender received {}.",
          counted(record->cnps, "congestion notification"));
    if (record != nullptr && record->drops > 0) {
      say("It lost {}, the last at {}, and sent {} again.", counted(record->drops, "packet"),
          scenario_.cluster.topology.name(record->last_drop_at), record->retransmits);
    }
    for (const auto& [root, tree] : survey_.trees()) {
      if (std::ranges::none_of(path, [&, id = root](const Crossing* each) { return each->link == id; }) &&
          std::ranges::any_of(path,
                              [&, &held = tree](const Crossing* each) { return was_held(*each, held); }))
        return say("It was held up by back-pressure from {}, which it does not use.", name(root));
    }
  }

  // Marks say where the queue was. Otherwise it is the busiest link, and of equals the one with the longest
  // queue.
  void explain_limit(Time time, const std::vector<const Crossing*>& path, bool throttled) {
    const auto load = [&](const Crossing* each) {
      return nanoseconds(each->busy_after - each->busy_before) / nanoseconds(time);
    };
    double highest = 0;
    for (const Crossing* each : path) highest = std::max(highest, load(each));
    const Crossing& limit = *std::ranges::max(path, {}, [&](const Crossing* each) {
      const bool busiest = load(each) >= 0.9 * highest;
      return std::tuple((throttled && highest < kBusyEnough) || busiest ? each->marks : 0, busiest,
                        survey_.use(each->link).queue_peak, load(each));
    });
    const LinkUse& use = survey_.use(limit.link);
    if (highest < kBusyEnough && (!throttled || limit.marks == 0)) {
      return say(
          "No link's rate limited it: the busiest on its way, {}, was sending for {:.0f}% of that time.",
          name(limit.link), 100 * load(&limit));
    }
    say("It was limited by {} ({}), which was sending for {:.0f}% of that time{}{}.", name(limit.link),
        exact(use.rate), std::min(100 * load(&limit), 100.0),
        use.queue_peak > 0 ? ", and whose queue reached " + show_size(static_cast<double>(use.queue_peak))
                           : "",
        limit.marks > 0 ? " and marked " + std::to_string(limit.marks) + " of its packets" : "");
    Flows others;
    for (const Crossing& other : survey_.crossings()) {
      if (other.link == limit.link && other.qp != limit.qp && other.first < limit.last &&
          limit.first < other.last && flows_.contains(other.qp))
        others.push_back(flows_.at(other.qp));
    }
    others.empty() ? say("It had that link to itself.")
                   : say("{} collided with it there: {}.", counted(others.size(), "other QP"), list(others));
  }

  bool was_held(const Crossing& crossing, const Survey::Tree& tree) const {
    const auto held = tree.held.find(crossing.link);
    const auto flow = flows_.find(crossing.qp);
    if (held == tree.held.end() || flow == flows_.end()) return false;
    const auto [from, to] = held->second;
    return origin_ + flow->second->start.value_or(Time{}) < to &&
           (from < crossing.last || !flow->second->completion_time);
  }

  void explain(Survey::Link root, const Survey::Tree& tree) {
    std::unordered_set<Survey::Qp> causes;
    std::set<Survey::Qp> held;
    for (const Crossing& crossing : survey_.crossings()) {
      if (crossing.link == root) causes.insert(crossing.qp);
      if (was_held(crossing, tree)) held.insert(crossing.qp);
    }
    Flows victims;
    for (const Survey::Qp qp : held) {
      const FlowResult* flow = flows_.at(qp);
      // Its packets may all be stuck on their way to the root.
      const bool bound_there =
          flow->destination && scenario_.cluster.host.nic_of_rank(*flow->destination) == survey_.use(root).to;
      if (!causes.contains(qp) && !bound_there) victims.push_back(flow);
    }
    Time first = kNever;
    Time last{};
    for (const auto& [link, times] : tree.held) {
      first = std::min(first, times.first);
      last = std::max(last, times.second);
    }
    const std::string where =
        tree.receiver_paused ? fmt::format("{}, which could not take what came",
                                           scenario_.cluster.topology.name(survey_.use(root).to))
                             : fmt::format("{}, which carried {}", name(root), counted(causes.size(), "QP"));
    say("A {} had its root at {}. It held up {} between {} and {}. {}",
        scenario_.cluster.switches.kind->uses_credits ? "tree of links without credits" : "pause tree", where,
        counted(tree.held.size(), "link"), show_time(std::max(first - origin_, Time{})),
        tree.lasts ? "the end" : show_time(last - origin_),
        victims.empty() ? "It had no victims: every flow that it held was bound for the root."
                        : fmt::format("Its victims, which do not cross the root, were {}.", list(victims)));
  }

  const Scenario& scenario_;
  const Result& result_;
  const Survey& survey_;
  const Monitor& monitor_;
  Time origin_;
  std::unordered_map<Survey::Qp, const FlowResult*> flows_;
  std::vector<std::string> sentences_;
};

}  // namespace

std::vector<std::string> find_causes(const Scenario& scenario, const Result& result, const Survey& survey,
                                     const Monitor& monitor, Time origin) {
  return Diagnosis(scenario, result, survey, monitor, origin).sentences();
}

}  // namespace verbatim::study
