// The helpers that the readers of the built-in workloads share. pattern.hpp describes each of them.
#include "study/input/patterns/pattern.hpp"

#include <fmt/core.h>

#include "emu/sim/random.hpp"
#include "study/input/formats/flow_files.hpp"
#include "study/input/limits.hpp"

namespace verbatim::study {

std::vector<std::uint32_t> PatternReader::read_ranks(std::size_t min_count) const {
  workload.ranks = context.read_rank_list(field.get("ranks", "all"));
  if (workload.ranks.size() < min_count) fail_without_flows();
  return workload.ranks;
}

RankGroups PatternReader::read_groups() const {
  const std::vector<std::uint32_t> ranks = read_ranks();
  const Field groups = field.get("groups", "1");
  const std::size_t group_count = groups.as_integer(1, ranks.size() / 2);
  if (ranks.size() % group_count != 0)
    groups.fail(
        fmt::format("{} does not divide the {} ranks. Use a number that does", group_count, ranks.size()));
  return workloads::split_into_groups(ranks, group_count, read_placement());
}

workloads::Placement PatternReader::read_placement() const {
  return field.get("placement", "packed").as_enum<workloads::Placement>({"packed", "strided"});
}

std::uint32_t PatternReader::read_repeat() const {
  constexpr std::uint32_t kMaxRepeat = 1 << 20;
  workload.repeat = field.get("repeat", "1").as_integer(1, kMaxRepeat);
  return workload.repeat;
}

std::uint64_t PatternReader::read_nonzero_size(std::string_view key, std::string_view example) const {
  const Field size = field.require(key, example);
  const std::uint64_t bytes = size.parse_with(parse_flow_size);
  if (bytes == 0) size.fail("there is nothing to send. Give one byte or more");
  return bytes;
}

workloads::Flow PatternReader::default_flow() const {
  return {.start_ns = workload.setting.start_ns, .priority = workload.setting.priority};
}

std::uint64_t PatternReader::seed() const {
  // The workload that is being read has not been appended to the scenario yet.
  const std::size_t workload_index = context.scenario.workloads.size();
  return sim::mix(context.scenario.seed) + workload_index;
}

void PatternReader::add_to_flow_total(double flows) const {
  context.totals.flows += flows;
  if (context.totals.flows <= kMaxFlows) return;
  field.fail(fmt::format("this makes {:.0f} flows in all, but the maximum is {}. Use fewer ranks or flows",
                         context.totals.flows, kMaxFlows));
}

void PatternReader::add_to_message_total(double messages) const {
  context.totals.messages += messages;
  if (context.totals.messages <= kMaxMessages) return;
  field.fail(
      fmt::format("this makes about {:.0f} messages in all, but the maximum is {}. Use fewer ranks, tokens "
                  "or repeats, or larger slices",
                  context.totals.messages, kMaxMessages));
}

void PatternReader::add_to_wait_total(double wait_ns) const {
  context.totals.wait_ns += wait_ns;
  if (context.totals.wait_ns > kMaxWaitNs)
    field.fail("the workloads compute and wait for over 24h in all. Shorten them");
}

void PatternReader::fail_without_flows() const {
  field.fail("the workload has no flows. Give it two ranks or more");
}

std::vector<PatternKind> all_patterns() {
  std::vector<PatternKind> patterns;
  for (const auto& table :
       {flow_patterns(), collective_patterns(), language_model_patterns(), compute_and_replay_patterns()})
    patterns.insert(patterns.end(), table.begin(), table.end());
  return patterns;
}

Words concat_keys(Words keys, const Words& more) {
  keys.insert(keys.end(), more.begin(), more.end());
  return keys;
}

}  // namespace verbatim::study
