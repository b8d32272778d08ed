// Each study of scenarios/, and each of its variants that has expectations of its own.
#include <algorithm>

#include "study/scenario.hpp"
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

std::vector<std::string> studies() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(source_path("scenarios"))) {
    if (entry.path().extension() == ".yaml") names.push_back(entry.path().stem());
  }
  std::ranges::sort(names);
  return names;
}

class Gallery : public CommandTest, public ::testing::WithParamInterface<std::string> {};

TEST_P(Gallery, MeetsItsExpectations) {
  const std::string file = source_path("scenarios/" + GetParam() + ".yaml");
  const study::Scenario scenario = study::load_scenario(file);
  if (scenario.workloads[0].program) REQUIRE_CUDA();
  EXPECT_FALSE(scenario.expectations.empty());
  EXPECT_THAT(read_text(source_path("scenarios/README.md")), HasSubstr("(" + GetParam() + ".yaml)"));
  const std::string check = "verbatim check " + file;
  const Outcome plain = run_file(file);
  EXPECT_EQ(plain.status, 0) << plain.out;
  for (const study::Node& variant : scenario.resolved.find("variants")->children) {
    const std::string flag = " --set variant=" + variant.key;
    const Outcome outcome = variant.find("expect") != nullptr ? run_file(file, flag) : shell(check + flag);
    EXPECT_EQ(outcome.status, 0) << variant.key << outcome.out << outcome.err;
  }
}

INSTANTIATE_TEST_SUITE_P(Study, Gallery, ::testing::ValuesIn(studies()), [](const auto& each) {
  std::string name = each.param;
  std::ranges::replace(name, '-', '_');
  return name;
});

}  // namespace
}  // namespace verbatim::test
