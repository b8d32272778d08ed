// Runs the gallery, which is the example scenarios in scenarios/. A variant is run too if it has expectations
// of its own, and is otherwise only validated.
#include <algorithm>

#include "study/scenario.hpp"
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

std::vector<std::string> gallery_scenario_names() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(source_path("scenarios"))) {
    if (entry.path().extension() == ".yaml") names.push_back(entry.path().stem());
  }
  std::ranges::sort(names);
  return names;
}

class Gallery : public CommandTest, public ::testing::WithParamInterface<std::string> {};

TEST_P(Gallery, ScenarioMeetsItsExpectations) {
  const std::string file = source_path("scenarios/" + GetParam() + ".yaml");
  const study::Scenario scenario = study::load_scenario(file);
  if (scenario.workloads[0].program) REQUIRE_CUDA();
  EXPECT_FALSE(scenario.expectations.empty());
  EXPECT_THAT(read_text(source_path("scenarios/README.md")), HasSubstr("(" + GetParam() + ".yaml)"));
  const std::string check_command = "verbatim check " + file;
  const Outcome without_variant = run_file(file);
  EXPECT_EQ(without_variant.status, 0) << without_variant.out;
  for (const study::Node& variant : scenario.resolved.find("variants")->children) {
    const std::string flag = " --set variant=" + variant.key;
    const Outcome outcome =
        variant.find("expect") != nullptr ? run_file(file, flag) : shell(check_command + flag);
    EXPECT_EQ(outcome.status, 0) << variant.key << outcome.out << outcome.err;
  }
}

INSTANTIATE_TEST_SUITE_P(Study, Gallery, ::testing::ValuesIn(gallery_scenario_names()), [](const auto& test) {
  std::string name = test.param;
  std::ranges::replace(name, '-', '_');
  return name;
});

}  // namespace
}  // namespace verbatim::test
