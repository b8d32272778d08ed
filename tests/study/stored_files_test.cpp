// What users stored with a release opens, whole, in every later one. tests/data/README.md says how each was
// made.
#include <fmt/core.h>

#include "study/input/formats/recording_file.hpp"
#include "study/scenario.hpp"
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

namespace fs = std::filesystem;
using study::Node;

const fs::path kRelease = source_path("tests/data/d852db9");

// A path is made absolute, and a shorthand becomes a map.
void expect_kept(const Node& written, const Node& read) {
  SCOPED_TRACE(written.place + " " + written.key);
  if (written.kind == Node::Kind::kScalar && read.kind == Node::Kind::kMap) {
    EXPECT_TRUE(written.text == "true" ||
                (read.find("kind") != nullptr && read.find("kind")->text == written.text));
  } else if (written.kind == Node::Kind::kScalar) {
    EXPECT_EQ(read.text, read.text.starts_with('/')
                             ? (kRelease / "scenarios" / written.text).lexically_normal().string()
                             : written.text);
  }
  if (written.kind == Node::Kind::kList) {
    ASSERT_EQ(read.children.size(), written.children.size());
  }
  for (auto item = read.children.begin(); const Node& child : written.children) {
    const Node* found = written.kind == Node::Kind::kList ? &*item++ : read.find(child.key);
    ASSERT_NE(found, nullptr) << child.key;
    expect_kept(child, *found);
  }
}

using StoredFiles = CommandTest;

TEST_F(StoredFiles, EachScenarioOfTheGalleryOpensWithAllItsKeysAndVariants) {
  int scenarios = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(kRelease / "scenarios")) {
    if (entry.path().extension() != ".yaml") continue;
    ++scenarios;
    const Node written = study::parse_yaml(read_text(entry.path()), entry.path());
    const study::Scenario scenario = study::load_scenario(entry.path());
    expect_kept(written, scenario.resolved);
    EXPECT_THAT(scenario.notes, ::testing::IsEmpty());
    for (const Node& variant : scenario.resolved.find("variants")->children)
      EXPECT_NO_THROW(study::load_scenario(entry.path(), {{"variant=" + variant.key}}))
          << entry << variant.key;
  }
  EXPECT_EQ(scenarios, 17);
}

TEST_F(StoredFiles, AResultRepeatsAndCompares) {
  const std::string file = kRelease / "result.json";
  const nlohmann::json stored = nlohmann::json::parse(read_text(file));
  const Outcome again = shell("unset LOG_LEVEL; verbatim run '" + file +
                              "' --allow-idle --set workloads.say.cwd=$PWD --json result.json");
  ASSERT_EQ(again.status, 0) << again;
  EXPECT_THAT(again.out, HasSubstr("LOG_LEVEL is debug"));
  const nlohmann::json keys = again.result["scenario"].flatten();
  const nlohmann::json stored_keys = stored["scenario"].flatten();
  for (const auto& [key, value] : stored_keys.items()) {
    if (key.ends_with("/cwd") || key.ends_with("/LOG_LEVEL")) continue;
    EXPECT_EQ(keys.at(key), value) << key;
  }
  ASSERT_EQ(again.result["flows"].size(), stored["flows"].size());
  const std::string compared = shell("verbatim compare '" + file + "' '" + file + "'").out;
  for (std::size_t index = 0; const nlohmann::json& flow : stored["flows"]) {
    for (const char* key : {"workload", "src", "dst", "bytes"})
      EXPECT_EQ(again.result["flows"][index][key], flow[key]);
    EXPECT_THAT(compared, ::testing::ContainsRegex(fmt::format("{} to {} +{:.5g} us", flow["src"].dump(),
                                                               flow["dst"].dump(),
                                                               flow["fct_ns"].get<double>() / 1e3)));
    ++index;
  }
  for (const nlohmann::json& expectation : stored["expectations"])
    EXPECT_THAT(compared, HasSubstr(expectation["text"].get<std::string>()));
}

TEST_F(StoredFiles, ARecordingReplaysEveryByte) {
  const std::string file = kRelease / "traffic.txt";
  EXPECT_EQ(study::to_text(study::parse_recording(read_text(file), file)), read_text(file));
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
