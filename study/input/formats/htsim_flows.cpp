// htsim's triggers act at any distance and at once. Here a rank can wait only for what it can see: a flow
// that it sends, or one that it receives.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "study/input/document/document.hpp"
#include "study/input/formats/flow_files.hpp"
#include "study/input/formats/titles.hpp"
#include "study/input/scenario/limits.hpp"
#include "study/input/text/lines.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

using workloads::DependentFlow;

struct Trigger {
  std::string kind;
  std::uint64_t count = 1;
  std::vector<std::uint32_t> firing;  // flows
  std::vector<std::uint32_t> started;
};

class Matrix {
 public:
  explicit Matrix(const FlowFile& file) : file_(file), lines_(file.text, file.name) {}

  std::vector<DependentFlow> read() {
    try {
      for (const Fields* fields = &lines_.next(); !fields->empty(); fields = &lines_.next())
        read_line(*fields);
    } catch (const ValueError& error) {
      lines_.fail(error.what());
    }
    if (flows_.size() != declared_)
      lines_.fail(fmt::format("the file has {} connections, and declares {}. Correct the count",
                              flows_.size(), declared_));
    for (const auto& [id, trigger] : triggers_) connect(id, trigger);
    return in_order();
  }

 private:
  void read_line(const Fields& fields) {
    const std::string word = lower_case(fields[0]);
    const std::size_t arrow = word.find("->");
    if (word == "connections" && fields.size() == 2) {
      declared_ = parse_integer(fields[1], 1, kMostFlows);
    } else if (arrow != std::string::npos && begins_with_digit(word)) {
      if (flows_.size() == declared_)
        throw ValueError("`Connections` counts fewer than follow it. Correct the count");
      read_connection(fields, arrow);
    } else if (word == "trigger") {
      read_trigger(fields);
    } else if (word == "failure") {
      throw ValueError(
          "htsim's failures name its own topology. Remove the line, and put a fault in the scenario");
    } else if (declared_ > 0 && word != "nodes" && word != "triggers" && word != "failures") {
      throw ValueError("expected a connection such as `0->1 start 0 size 2000000`, or a trigger");
    }
  }

  void read_connection(const Fields& fields, std::size_t arrow) {
    const auto index = static_cast<std::uint32_t>(flows_.size());
    workloads::Flow& flow = flows_.emplace_back(DependentFlow{file_.shape}).flow;
    flow.source = parse_rank(fields[0].substr(0, arrow), file_.ranks);
    flow.destination = parse_rank(fields[0].substr(arrow + 2), file_.ranks);
    check_ends(flow);
    if (index == 0) {
      size_unit_ = declared_unit(lines_.above(), Role::kSize, "B");
      start_unit_ = declared_unit(lines_.above(), Role::kStart, "ps");
    }
    flow.bytes = 0;
    for (std::size_t at = 1; at < fields.size(); at += 2) {
      const std::string key = lower_case(fields[at]);
      if (at + 1 == fields.size())
        throw ValueError(fmt::format("'{}' has no value. Add one, or remove it", key));
      const std::string_view value = fields[at + 1];
      if (key == "size") {
        flow.bytes = parse_flow_size(with_unit(value, size_unit_));
      } else if (key == "start") {
        flow.start_ns +=
            to_nanoseconds(parse_time(with_unit(value, start_unit_.empty() ? "ps" : start_unit_)));
      } else if (key == "trigger") {
        triggers_[parse_integer(value)].started.push_back(index);
      } else if (key == "send_done_trigger" || key == "recv_done_trigger") {
        triggers_[parse_integer(value)].firing.push_back(index);
      } else if (key != "id" && key != "prio") {
        const std::vector<std::string_view> keys{
            "id", "start", "size", "prio", "trigger", "send_done_trigger", "recv_done_trigger"};
        throw ValueError(fmt::format("unknown word '{}'. {}", key, suggest(key, keys)));
      }
    }
    if (flow.bytes == 0)
      throw ValueError("a connection without a size never ends in htsim. Add `size BYTES`");
  }

  void read_trigger(const Fields& fields) {
    if (fields.size() < 4 || !same_word(fields[1], "id"))
      throw ValueError("expected a trigger such as `trigger id 1 oneshot`");
    Trigger& trigger = triggers_[parse_integer(fields[2])];
    for (std::size_t at = 3; at < fields.size(); ++at) {
      if (same_word(fields[at], "count") && at + 1 < fields.size()) {
        trigger.count = parse_integer(fields[++at], 1, kMostFlows);
      } else {
        trigger.kind = lower_case(fields[at]);
      }
    }
  }

  [[noreturn]] void fail(std::uint64_t trigger, const std::string& message) const {
    throw InputError(file_.name, fmt::format("trigger {} {}", trigger, message));
  }

  void connect(std::uint64_t id, const Trigger& trigger) {
    const bool in_turn = trigger.kind == "multishot";
    if (!in_turn && trigger.kind != "oneshot" && trigger.kind != "barrier")
      fail(id, fmt::format("has no kind. Add `trigger id {} oneshot`, `multishot` or `barrier count N`", id));
    if (trigger.started.empty()) return;
    if (in_turn ? trigger.firing.size() < trigger.started.size() : trigger.firing.size() != trigger.count)
      fail(id,
           fmt::format("is fired by {} connection(s), which does not suit its kind and count. Correct them",
                       trigger.firing.size()));
    if (in_turn && trigger.started.size() > 1 && !std::exchange(noted_, true))
      file_.notes.push_back(file_.name +
                            ": a multishot trigger starts its nth connection when the nth that fires it, in "
                            "the file's order, has ended");
    conditions_ += trigger.started.size() * (in_turn ? 1 : trigger.firing.size());
    if (conditions_ > kMostMessages)
      fail(id, fmt::format("brings the waits to over {}. Use fewer", kMostMessages));
    for (std::size_t turn = 0; turn < trigger.started.size(); ++turn) {
      DependentFlow& later = flows_[trigger.started[turn]];
      for (const std::uint32_t index :
           in_turn ? std::span(trigger.firing).subspan(turn, 1) : trigger.firing) {
        const workloads::Flow& earlier = flows_[index].flow;
        if (earlier.source != later.flow.source && earlier.destination != later.flow.source) {
          fail(id, fmt::format("starts a connection at {} when {}->{} ends, which that rank cannot see. Give "
                               "it a start time",
                               later.flow.source, earlier.source, earlier.destination));
        }
        later.conditions.push_back({index, earlier.source == later.flow.source});
      }
    }
  }

  // Kahn's algorithm.
  std::vector<DependentFlow> in_order() {
    std::vector<std::vector<std::uint32_t>> followers(flows_.size());
    std::vector<std::size_t> unmet(flows_.size());
    std::vector<std::uint32_t> order;
    for (std::uint32_t index = 0; index < flows_.size(); ++index) {
      for (const auto& condition : flows_[index].conditions) followers[condition.flow].push_back(index);
      unmet[index] = flows_[index].conditions.size();
      if (unmet[index] == 0) order.push_back(index);
    }
    std::vector<std::uint32_t> places(flows_.size());
    std::vector<DependentFlow> sorted;
    for (std::uint32_t place = 0; place < order.size(); ++place) {
      const std::uint32_t index = order[place];
      places[index] = place;
      for (auto& condition : sorted.emplace_back(std::move(flows_[index])).conditions)
        condition.flow = places[condition.flow];
      for (const std::uint32_t follower : followers[index]) {
        if (--unmet[follower] == 0) order.push_back(follower);
      }
    }
    if (sorted.size() < flows_.size())
      throw InputError(
          file_.name,
          "some triggers wait for each other in a circle. Give one of their connections a start time");
    return sorted;
  }

  const FlowFile& file_;
  Lines lines_;
  std::string size_unit_;  // these two if a comment gives them
  std::string start_unit_;
  std::uint64_t declared_ = 0;
  std::uint64_t conditions_ = 0;
  bool noted_ = false;
  std::vector<DependentFlow> flows_;
  std::map<std::uint64_t, Trigger> triggers_;
};

}  // namespace

std::vector<DependentFlow> parse_htsim_flows(const FlowFile& file) { return Matrix(file).read(); }

}  // namespace verbatim::study
