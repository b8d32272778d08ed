// Tests the timeline that --trace writes.
#include <map>

#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

using Trace = CommandTest;

TEST_F(Trace, EventsAgreeWithTheMetricsAndEverySpanIsClosed) {
  const std::string scenario = source_path("scenarios/incast.yaml");
  const Outcome outcome = run_file(scenario, "--trace trace.json");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.result["digest"], run_file(scenario).result["digest"]);

  std::map<std::string, int> counts_by_category;
  std::map<int, double> open_span_start_times;
  double max_queue_bytes = 0;
  const nlohmann::json trace = nlohmann::json::parse(read_text(folder_ / "trace.json"));
  // The phase "ph" is M for metadata, b and e for the beginning and end of a span, and C for a counter.
  for (const nlohmann::json& event : trace.at("traceEvents")) {
    if (event["ph"] == "M") continue;
    if (event["ph"] == "e") {
      EXPECT_GE(event["ts"], open_span_start_times.at(event["id"]));
      open_span_start_times.erase(event["id"].get<int>());
      continue;
    }
    ++counts_by_category[event["cat"]];
    if (event["ph"] == "b") open_span_start_times[event["id"]] = event["ts"];
    if (event["ph"] == "C") max_queue_bytes = std::max(max_queue_bytes, event["args"]["bytes"].get<double>());
  }
  EXPECT_THAT(open_span_start_times, ::testing::IsEmpty());
  EXPECT_EQ(counts_by_category["wqe"], outcome.metric("wqes"));
  EXPECT_EQ(counts_by_category["doorbell"], outcome.metric("doorbells"));
  EXPECT_GT(counts_by_category["completion"], 0);
  EXPECT_GT(counts_by_category["pause"], 0);
  EXPECT_EQ(counts_by_category["kernel"] >= 9, has_cuda());
  EXPECT_NEAR(max_queue_bytes, outcome.metric("queue_peak_bytes"), 0.1 * max_queue_bytes);
}

}  // namespace
}  // namespace verbatim::test
