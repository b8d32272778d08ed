// Tests that the scenarios, results and recordings of an earlier release can still be read with nothing lost.
// tests/data/README.md says how each stored file was made.
#include <fmt/core.h>

#include "study/input/formats/recording_file.hpp"
#include "study/scenario.hpp"
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

namespace fs = std::filesystem;
using study::Node;

const fs::path kRelease = source_path("tests/data/d852db9");

// Checks that the resolved scenario, which has every default filled in, still has every value that the file
// has. The reader may change two things: it makes paths absolute, and it expands a shorthand such as `pfc:
// true` into a map.
void expect_values_kept(const Node& written, const Node& resolved) {
  SCOPED_TRACE(written.location + " " + written.key);
  if (written.kind == Node::Kind::kScalar && resolved.kind == Node::Kind::kMap) {
    const Node* kind = resolved.find("kind");
    EXPECT_TRUE(written.text == "true" || (kind != nullptr && kind->text == written.text));
  } else if (written.kind == Node::Kind::kScalar) {
    const bool is_path = resolved.text.starts_with('/');
    const std::string as_path = (kRelease / "scenarios" / written.text).lexically_normal();
    EXPECT_EQ(resolved.text, is_path ? as_path : written.text);
  } else if (written.kind == Node::Kind::kList) {
    ASSERT_EQ(resolved.children.size(), written.children.size());
    auto resolved_item = resolved.children.begin();
    for (const Node& item : written.children) expect_values_kept(item, *resolved_item++);
  } else {
    for (const Node& entry : written.children) {
      const Node* resolved_entry = resolved.find(entry.key);
      ASSERT_NE(resolved_entry, nullptr) << entry.key;
      expect_values_kept(entry, *resolved_entry);
    }
  }
}

using StoredFiles = CommandTest;

TEST_F(StoredFiles, EveryGalleryScenarioIsReadWithAllItsKeysAndVariants) {
  int scenarios = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(kRelease / "scenarios")) {
    if (entry.path().extension() != ".yaml") continue;
    ++scenarios;
    const Node written = study::parse_yaml(read_text(entry.path()), entry.path());
    const study::Scenario scenario = study::load_scenario(entry.path());
    expect_values_kept(written, scenario.resolved_document);
    EXPECT_THAT(scenario.notes, ::testing::IsEmpty());
    for (const Node& variant : scenario.resolved_document.find("variants")->children)
      EXPECT_NO_THROW(study::load_scenario(entry.path(), {.settings = {"variant=" + variant.key}}))
          << entry << variant.key;
  }
  EXPECT_EQ(scenarios, 17);
}

TEST_F(StoredFiles, AResultCanBeRunAgainAndCompared) {
  const std::string file = kRelease / "result.json";
  const nlohmann::json stored = nlohmann::json::parse(read_text(file));
  const Outcome rerun = shell("unset LOG_LEVEL; verbatim run '" + file +
                              "' --allow-idle --set workloads.say.cwd=$PWD --json result.json");
  ASSERT_EQ(rerun.status, 0) << rerun;
  EXPECT_THAT(rerun.out, HasSubstr("LOG_LEVEL is debug"));
  const nlohmann::json keys = rerun.result["scenario"].flatten();
  const nlohmann::json stored_keys = stored["scenario"].flatten();
  for (const auto& [key, value] : stored_keys.items()) {
    if (key.ends_with("/cwd") || key.ends_with("/LOG_LEVEL")) continue;
    EXPECT_EQ(keys.at(key), value) << key;
  }
  ASSERT_EQ(rerun.result["flows"].size(), stored["flows"].size());
  const std::string comparison = shell("verbatim compare '" + file + "' '" + file + "'").out;
  for (std::size_t index = 0; index < stored["flows"].size(); ++index) {
    const nlohmann::json& flow = stored["flows"][index];
    for (const char* key : {"workload", "src", "dst", "bytes"})
      EXPECT_EQ(rerun.result["flows"][index][key], flow[key]);
    const double fct_us = flow["fct_ns"].get<double>() / 1e3;
    const std::string row =
        fmt::format("{} to {} +{:.5g} us", flow["src"].dump(), flow["dst"].dump(), fct_us);
    EXPECT_THAT(comparison, ::testing::ContainsRegex(row));
  }
  for (const nlohmann::json& expectation : stored["expectations"])
    EXPECT_THAT(comparison, HasSubstr(expectation["text"].get<std::string>()));
}

TEST_F(StoredFiles, ARecordingReplaysEveryByte) {
  const std::string file = kRelease / "traffic.txt";
  EXPECT_EQ(study::format_recording(study::parse_recording(read_text(file), file)), read_text(file));
  const Outcome replay = run(
      "{fabric: {topology: {kind: star, hosts: 3}}, workloads: [{pattern: replay, file: '" + file + "'}]}");
  ASSERT_EQ(replay.status, 0) << replay;
  std::uint64_t bytes = 0;
  for (const nlohmann::json& flow : replay.result["flows"]) bytes += flow["bytes"].get<std::uint64_t>();
  EXPECT_EQ(std::to_string(bytes) + "\n",
            shell("awk '/^(write|send|read) / { sum += $3 } END { print sum }' '" + file + "'").out);
}

}  // namespace
}  // namespace verbatim::test
