// Runs each case of examples/bugs, which is a scenario with a known bug and a variant `fixed` without it. The
// table in that folder's README says which rule must report each bug.
#include <fmt/core.h>

#include <regex>

#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

struct Case {
  std::string name;
  std::string rule;
};

std::vector<Case> listed_cases() {
  const std::string page = read_text(source_path("examples/bugs/README.md"));
  const std::regex row(R"(\| \[(\d\d-[a-z-]+)\]\S+ \| `([a-z-]+)`)");
  std::vector<Case> cases;
  for (std::sregex_iterator match(page.begin(), page.end(), row), end; match != end; ++match)
    cases.push_back({.name = (*match)[1], .rule = (*match)[2]});
  return cases;
}

class FieldBug : public CommandTest, public ::testing::WithParamInterface<Case> {};

TEST_P(FieldBug, IsFoundAndItsFixIsClean) {
  const auto& [name, rule] = GetParam();
  const std::string stem = "examples/bugs/" + name;
  const std::string source = "examples/bugs/programs/" + name + ".cu";
  const bool is_program = read_text(source_path(stem + ".yaml")).find("command:") != std::string::npos;
  std::string flags = "--timeout 60s";
  if (is_program) {
    REQUIRE_CUDA();
    flags += " --set 'workloads.bug.command.0=" + build_path(stem) + "'";
  }
  const Outcome faulty = run_file(source_path(stem + ".yaml"), flags + " --seeds 1..20");
  EXPECT_EQ(faulty.status, 1) << faulty;
  const nlohmann::json finding = faulty.finding(rule);
  EXPECT_EQ(finding["severity"], "error");
  if (is_program) {
    EXPECT_THAT(finding["file"], ::testing::EndsWith(name + ".cu"));
    EXPECT_EQ(finding["line"], find_line_number(source, "// found here")) << faulty;
  }

  const Outcome fixed = run_file(source_path(stem + ".yaml"),
                                 flags + " --seeds 1..20 --set variant=fixed --set schedule=hostile");
  EXPECT_EQ(fixed.status, 0) << fixed;
  // The fix of case 18 is to give up at the error completion, so that finding remains.
  for (const nlohmann::json& remaining : fixed.result.at("findings"))
    EXPECT_TRUE(remaining["rule"] == "error-completion" && name.starts_with("18")) << remaining;
}
INSTANTIATE_TEST_SUITE_P(, FieldBug, ::testing::ValuesIn(listed_cases()), [](const auto& test) {
  return std::regex_replace(test.param.name, std::regex("-"), "_");
});

TEST(FieldBugs, TheReadmeMarksTheCasesThatAreOnlyWarningsByDefault) {
  const std::string page = read_text(source_path("examples/bugs/README.md"));
  for (const auto& [name, rule] : listed_cases()) {
    const bool is_raised_to_error =
        read_text(source_path("examples/bugs/" + name + ".yaml")).find(rule + ": error") != std::string::npos;
    EXPECT_EQ(std::regex_search(page, std::regex(fmt::format(R"(\[{}\]\S+ \| `{}`, a warning)", name, rule))),
              is_raised_to_error)
        << name;
  }
}

TEST(FieldBugs, TheReadmeListsEveryCase) {
  std::vector<std::string> listed;
  for (const auto& [name, rule] : listed_cases()) listed.push_back(name);
  std::vector<std::string> present;
  for (const auto& entry : std::filesystem::directory_iterator(source_path("examples/bugs"))) {
    if (entry.path().extension() == ".yaml") present.push_back(entry.path().stem());
  }
  EXPECT_THAT(listed, ::testing::UnorderedElementsAreArray(present));
}

}  // namespace
}  // namespace verbatim::test
