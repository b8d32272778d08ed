// Reads the `compute` pattern, in which ranks only spend time, and the `replay` pattern, which repeats the
// traffic that --record captured from a user's program.
//
// The last argument of `require` is not a default, but an example for the error message.
#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "study/input/formats/recording_file.hpp"
#include "study/input/limits.hpp"
#include "study/input/patterns/pattern.hpp"

namespace verbatim::study {
namespace {

void read_compute(const PatternReader& reader) {
  const std::uint64_t time_ns = reader.field.require("time", "1ms").as_nanoseconds();
  reader.add_to_wait_total(static_cast<double>(time_ns));
  const std::vector<std::uint32_t> ranks = reader.read_ranks(/*min_count=*/1);
  reader.workload.script = [ranks, time_ns](workloads::Builder& builder) {
    for (const std::uint32_t rank : ranks) builder.compute(builder.main_stream(rank), time_ns);
  };
}

// A message's gap is how long its sender pauses before it. Returns the largest sum of gaps that any rank has.
double longest_recorded_wait_ns(const workloads::Recording& recording) {
  std::vector<double> wait_ns_by_rank(recording.rank_count);
  for (const workloads::Recording::Message& message : recording.messages) {
    const std::uint32_t sender = recording.connections[message.connection].source;
    wait_ns_by_rank[sender] += static_cast<double>(message.gap_ns);
  }
  return std::ranges::max(wait_ns_by_rank);
}

void read_replay(const PatternReader& reader) {
  const auto& [context, field, workload] = reader;
  if (workload.run_on != RunOn::kModel) field.get("run_on").fail("a recording has no payload. Use `model`");
  const DataFile file = context.read_file(field.require("file", "traffic.txt"));
  // The recording may be large, so copies of the workload share it.
  const auto recording = std::make_shared<const workloads::Recording>(parse_recording(file.text, file.name));

  std::vector<std::uint32_t> ranks = reader.read_ranks(/*min_count=*/1);
  const std::size_t copies = field.get("copies", "1").as_integer(1, kMaxHosts);
  const std::size_t ranks_needed = copies * recording->rank_count;
  if (ranks_needed > ranks.size()) {
    field.fail(
        fmt::format("{} copies of a recording of {} ranks need {}, and there are {}. Use fewer "
                    "copies, or a larger topology",
                    copies, recording->rank_count, ranks_needed, ranks.size()));
  }
  ranks.resize(ranks_needed);
  workload.ranks = ranks;

  reader.add_to_flow_total(static_cast<double>(copies * recording->connections.size()));
  reader.add_to_message_total(static_cast<double>(copies * recording->messages.size()));
  reader.add_to_wait_total(longest_recorded_wait_ns(*recording));
  const RankGroups groups = workloads::split_into_groups(ranks, copies, reader.read_placement());
  workload.script = [recording, groups](workloads::Builder& builder) {
    for (const std::vector<std::uint32_t>& group : groups) add_replay(builder, *recording, group);
  };
}

}  // namespace

std::vector<PatternKind> compute_and_replay_patterns() {
  return {
      {.name = "compute", .keys = {"ranks", "time"}, .read = read_compute},
      {.name = "replay", .keys = {"ranks", "file", "copies", "placement"}, .read = read_replay},
  };
}

}  // namespace verbatim::study
