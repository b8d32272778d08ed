#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class CheckSkips : public CommandTest {
 protected:
  // On ctest's own report of one test, which skips if `command` prints anything.
  Outcome check(const std::string& name, const std::string& command) const {
    write("CTestTestfile.cmake", "add_test(" + name + " " + command + ")\nset_tests_properties(" + name +
                                     " PROPERTIES SKIP_REGULAR_EXPRESSION .)\n");
    return shell("ctest --output-junit report.xml; '" + source_path("scripts/check-skips") + "' report.xml");
  }
};

TEST_F(CheckSkips, OnlyAListedTestMaySkip) {
  EXPECT_EQ(check("Fences.EachOfOursIsMissed", "true").status, 0);
  EXPECT_EQ(check("FlowFiles.SampleFilesOfHpccAndHtsimAreRead", "echo skipped").status, 0);
  const Outcome unlisted = check("Fences.EachOfOursIsMissed", "echo skipped");
  EXPECT_EQ(unlisted.status, 1);
  EXPECT_THAT(unlisted.err, HasSubstr("Fences.EachOfOursIsMissed"));
}

}  // namespace
}  // namespace verbatim::test
