#include <map>

#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

using Trace = CommandTest;

TEST_F(Trace, AgreesWithTheMetricsAndClosesEachSpan) {
  const std::string scenario = source_path("scenarios/incast.yaml");
  const Outcome outcome = run_file(scenario, "--trace trace.json");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.result["digest"], run_file(scenario).result["digest"]);

  std::map<std::string, int> counts;
  std::map<int, double> open;
  double deepest = 0;
  const nlohmann::json trace = nlohmann::json::parse(read_text(folder_ / "trace.json"));
  for (const nlohmann::json& event : trace.at("traceEvents")) {
    if (event["ph"] == "M") continue;
    if (event["ph"] == "e") {
      EXPECT_GE(event["ts"], open.at(event["id"]));
      open.erase(event["id"].get<int>());
      continue;
    }
    ++counts[event["cat"]];
    if (event["ph"] == "b") open[event["id"]] = event["ts"];
    if (event["ph"] == "C") deepest = std::max(deepest, event["args"]["bytes"].get<double>());
  }
  EXPECT_THAT(open, ::testing::IsEmpty());
  EXPECT_EQ(counts["wqe"], outcome.metric("wqes"));
  EXPECT_EQ(counts["doorbell"], outcome.metric("doorbells"));
  EXPECT_GT(counts["completion"], 0);
  EXPECT_GT(counts["pause"], 0);
  EXPECT_EQ(counts["kernel"] >= 9, has_cuda());
  EXPECT_NEAR(deepest, outcome.metric("queue_peak_bytes"), 0.1 * deepest);
}

}  // namespace
}  // namespace verbatim::test
