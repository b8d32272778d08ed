// Tests scripts/check-skips, which makes CI fail when a test skips unexpectedly.
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class CheckSkips : public CommandTest {
 protected:
  // Has ctest run one test, which skips if `command` prints anything, and runs the script on ctest's report.
  Outcome check(const std::string& name, const std::string& command) const {
    write("CTestTestfile.cmake", "add_test(" + name + " " + command + ")\nset_tests_properties(" + name +
                                     " PROPERTIES SKIP_REGULAR_EXPRESSION .)\n");
    return shell("ctest --output-junit report.xml; '" + source_path("scripts/check-skips") + "' report.xml");
  }
};

TEST_F(CheckSkips, OnlyAListedTestMaySkip) {
  EXPECT_EQ(check("Suite.UnlistedTest", "true").status, 0);
  EXPECT_EQ(check("FlowFiles.SampleFilesOfHpccAndHtsimAreRead", "echo skipped").status, 0);
  const Outcome unlisted = check("Suite.UnlistedTest", "echo skipped");
  EXPECT_EQ(unlisted.status, 1);
  EXPECT_THAT(unlisted.err, HasSubstr("Suite.UnlistedTest"));
}

}  // namespace
}  // namespace verbatim::test
