// Parses a connection matrix of the htsim simulator. A "connection" is a flow. It starts at a given time, or
// when a trigger fires, and it may fire triggers when it ends:
//
//   Connections 2
//   0->1 start 0 size 2000000 recv_done_trigger 1
//   1->2 trigger 1 size 2000000
//   trigger id 1 oneshot
//
// In htsim a trigger acts instantly on any node. In Verbatim a rank can wait only for an event that it can
// observe, which is the end of a flow that it sends or receives. Other triggers are refused.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "study/input/formats/column_titles.hpp"
#include "study/input/formats/flow_files.hpp"
#include "study/input/limits.hpp"
#include "study/input/text/line_reader.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

using workloads::DependentFlow;

// A `oneshot` trigger starts all its flows when it is fired, and a `barrier` when it has been fired `count`
// times. A `multishot` trigger starts one flow each time that it is fired.
struct HtsimTrigger {
  std::string kind;
  std::uint64_t count = 1;
  // Both lists hold indexes of flows, in the file's order.
  std::vector<std::uint32_t> fired_by;
  std::vector<std::uint32_t> starts;
};

// Sorts the flows so that each comes after those that it waits for (Kahn's algorithm), and renumbers their
// conditions. Flows that wait for each other in a cycle are left out of the result.
std::vector<DependentFlow> sort_by_dependency(std::vector<DependentFlow> flows) {
  std::vector<std::vector<std::uint32_t>> dependents(flows.size());
  std::vector<std::size_t> unmet_conditions(flows.size());
  std::vector<std::uint32_t> ready;
  for (std::uint32_t index = 0; index < flows.size(); ++index) {
    for (const auto& condition : flows[index].conditions) dependents[condition.flow].push_back(index);
    unmet_conditions[index] = flows[index].conditions.size();
    if (unmet_conditions[index] == 0) ready.push_back(index);
  }
  std::vector<std::uint32_t> new_indexes(flows.size());
  std::vector<DependentFlow> sorted;
  for (std::uint32_t new_index = 0; new_index < ready.size(); ++new_index) {
    const std::uint32_t old_index = ready[new_index];
    new_indexes[old_index] = new_index;
    DependentFlow& flow = sorted.emplace_back(std::move(flows[old_index]));
    for (auto& condition : flow.conditions) condition.flow = new_indexes[condition.flow];
    for (const std::uint32_t dependent : dependents[old_index]) {
      if (--unmet_conditions[dependent] == 0) ready.push_back(dependent);
    }
  }
  return sorted;
}

class HtsimParser {
 public:
  explicit HtsimParser(const FlowFile& file) : file_(file), lines_(file.text, file.name) {}

  std::vector<DependentFlow> parse() {
    try {
      for (const Tokens* tokens = &lines_.next_line(); !tokens->empty(); tokens = &lines_.next_line())
        parse_line(*tokens);
    } catch (const ValueError& error) {
      lines_.fail(error.what());
    }
    if (flows_.size() != declared_flows_) {
      lines_.fail(fmt::format("the file has {} connections, but declares {}. Correct the count",
                              flows_.size(), declared_flows_));
    }
    for (const auto& [id, trigger] : triggers_) apply_trigger(id, trigger);
    std::vector<DependentFlow> sorted = sort_by_dependency(std::move(flows_));
    if (sorted.size() < declared_flows_) {
      throw InputError(
          file_.name,
          "some triggers wait for each other in a cycle. Give one of their connections a start time");
    }
    return sorted;
  }

 private:
  static constexpr std::string_view kArrow = "->";

  void parse_line(const Tokens& tokens) {
    const std::string keyword = to_lower(tokens[0]);
    const bool is_unused_count = keyword == "nodes" || keyword == "triggers" || keyword == "failures";
    const bool is_in_preamble = declared_flows_ == 0;
    if (keyword == "connections" && tokens.size() == 2) {
      declared_flows_ = parse_integer(tokens[1], 1, kMaxFlows);
    } else if (starts_with_digit(keyword) && has_substring(keyword, kArrow)) {
      parse_connection(tokens);
    } else if (keyword == "trigger") {
      parse_trigger(tokens);
    } else if (keyword == "failure") {
      throw ValueError(
          "a `failure` line refers to htsim's own topology. Remove the line, and put a fault in the "
          "scenario");
    } else if (!is_in_preamble && !is_unused_count) {
      throw ValueError("expected a connection such as `0->1 start 0 size 2000000`, or a trigger");
    }
  }

  // The line has `SOURCE->DESTINATION`, and then pairs of a key and a value.
  void parse_connection(const Tokens& tokens) {
    if (flows_.size() == declared_flows_)
      throw ValueError(
          "the file has more connections than its `Connections` line declares. Correct the count");
    workloads::Flow flow = file_.default_flow;
    const std::size_t arrow = tokens[0].find(kArrow);
    flow.source = parse_rank(tokens[0].substr(0, arrow), file_.rank_count);
    flow.destination = parse_rank(tokens[0].substr(arrow + kArrow.size()), file_.rank_count);
    check_distinct_ends(flow);
    if (flows_.empty()) read_units_from_preamble();
    flow.bytes = 0;
    for (std::size_t i = 1; i < tokens.size(); i += 2) {
      const std::string key = to_lower(tokens[i]);
      if (i + 1 == tokens.size())
        throw ValueError(fmt::format("'{}' has no value. Add one, or remove it", key));
      parse_attribute(key, tokens[i + 1], flow);
    }
    if (flow.bytes == 0)
      throw ValueError("a connection without a size never ends in htsim. Add `size BYTES`");
    flows_.push_back({.flow = flow});
  }

  // htsim counts bytes and picoseconds, unless a comment above the first connection says otherwise.
  void read_units_from_preamble() {
    size_unit_ = find_unit_in_preamble(lines_.text_above(), ColumnRole::kSize, "B");
    start_unit_ = find_unit_in_preamble(lines_.text_above(), ColumnRole::kStart, "ps");
    if (start_unit_.empty()) start_unit_ = "ps";
  }

  // `flow` is about to be appended to `flows_`. The keys `id` and `prio` are accepted and ignored.
  void parse_attribute(const std::string& key, std::string_view value, workloads::Flow& flow) {
    constexpr std::array<std::string_view, 7> kKeys{
        "id", "start", "size", "prio", "trigger", "send_done_trigger", "recv_done_trigger"};
    const auto flow_index = static_cast<std::uint32_t>(flows_.size());
    if (key == "size") {
      flow.bytes = parse_flow_size(with_default_unit(value, size_unit_));
    } else if (key == "start") {
      flow.start_ns += to_nanoseconds(parse_time(with_default_unit(value, start_unit_)));
    } else if (key == "trigger") {
      triggers_[parse_integer(value)].starts.push_back(flow_index);
    } else if (key == "send_done_trigger" || key == "recv_done_trigger") {
      triggers_[parse_integer(value)].fired_by.push_back(flow_index);
    } else if (!is_one_of(key, kKeys)) {
      throw ValueError(fmt::format("unknown word '{}'. {}", key, suggest_choices(key, kKeys)));
    }
  }

  // The line is `trigger id ID KIND`, with an optional `count N`.
  void parse_trigger(const Tokens& tokens) {
    if (tokens.size() < 4 || !equals_ignoring_case(tokens[1], "id"))
      throw ValueError("expected a trigger such as `trigger id 1 oneshot`");
    HtsimTrigger& trigger = triggers_[parse_integer(tokens[2])];
    for (std::size_t i = 3; i < tokens.size(); ++i) {
      if (equals_ignoring_case(tokens[i], "count") && i + 1 < tokens.size()) {
        ++i;
        trigger.count = parse_integer(tokens[i], 1, kMaxFlows);
      } else {
        trigger.kind = to_lower(tokens[i]);
      }
    }
  }

  // Turns a trigger into conditions of the flows that it starts.
  void apply_trigger(std::uint64_t id, const HtsimTrigger& trigger) {
    if (trigger.kind != "oneshot" && trigger.kind != "multishot" && trigger.kind != "barrier") {
      fail_trigger(
          id, fmt::format("has no kind. Add `trigger id {} oneshot`, `multishot` or `barrier count N`", id));
    }
    if (trigger.starts.empty()) return;
    const bool is_multishot = trigger.kind == "multishot";
    const std::size_t firings = trigger.fired_by.size();
    const bool has_right_firings = is_multishot ? firings >= trigger.starts.size() : firings == trigger.count;
    if (!has_right_firings) {
      fail_trigger(id, fmt::format("is fired by {} connection(s), which does not match its kind and count. "
                                   "Correct the trigger or the connections",
                                   firings));
    }
    if (is_multishot && trigger.starts.size() > 1) note_multishot_order();
    condition_count_ += trigger.starts.size() * (is_multishot ? 1 : firings);
    if (condition_count_ > kMaxMessages) {
      fail_trigger(
          id, fmt::format("brings the dependencies between connections to over {}. Use fewer", kMaxMessages));
    }
    for (std::size_t i = 0; i < trigger.starts.size(); ++i) {
      DependentFlow& waiting = flows_[trigger.starts[i]];
      if (is_multishot) {
        add_condition(id, waiting, trigger.fired_by[i]);
      } else {
        for (const std::uint32_t awaited : trigger.fired_by) add_condition(id, waiting, awaited);
      }
    }
  }

  void add_condition(std::uint64_t trigger_id, DependentFlow& waiting, std::uint32_t awaited_index) {
    const workloads::Flow& awaited = flows_[awaited_index].flow;
    const std::uint32_t rank = waiting.flow.source;
    if (awaited.source != rank && awaited.destination != rank) {
      fail_trigger(trigger_id, fmt::format("starts a connection at rank {} when {}->{} ends, which that rank "
                                           "cannot see. Give the connection a start time instead",
                                           rank, awaited.source, awaited.destination));
    }
    // The sender of the awaited flow waits for its completion, and the receiver waits for its arrival.
    waiting.conditions.push_back({.flow = awaited_index, .is_completion = awaited.source == rank});
  }

  // In htsim, a multishot trigger starts its next flow when any of the flows that fire it ends. Verbatim must
  // pair the flows before the run, so it pairs them in the file's order, and tells the user so once.
  void note_multishot_order() {
    if (has_noted_multishot_order_) return;
    has_noted_multishot_order_ = true;
    file_.notes.push_back(
        file_.name +
        ": a multishot trigger starts its nth connection when the nth connection that fires "
        "it has ended. Both are counted in the file's order");
  }

  [[noreturn]] void fail_trigger(std::uint64_t id, const std::string& message) const {
    throw InputError(file_.name, fmt::format("trigger {} {}", id, message));
  }

  const FlowFile& file_;
  LineReader lines_;
  std::string size_unit_;
  std::string start_unit_;
  std::uint64_t declared_flows_ = 0;
  std::uint64_t condition_count_ = 0;
  bool has_noted_multishot_order_ = false;
  std::vector<DependentFlow> flows_;
  std::map<std::uint64_t, HtsimTrigger> triggers_;
};

}  // namespace

std::vector<DependentFlow> parse_htsim_flows(const FlowFile& file) { return HtsimParser(file).parse(); }

}  // namespace verbatim::study
