// Runs rdma-core's own Python test suite, which Debian ships with python3-pyverbs.
#include <fstream>
#include <regex>

#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

class PythonSuite : public StockTest {
 protected:
  // Returns "ok" or "skipped ..." for each test, by "module.class.name".
  std::map<std::string, std::string> run_suite(const std::string& options, const std::string& flags) const {
    const Outcome outcome = shell(
        "cp -r /usr/share/doc/rdma-core/tests . && gunzip -f tests/*.gz && verbatim exec --timeout 110s " +
        flags + " -- /usr/bin/python3 tests/run_tests.py -v --dev mlx5_0 " + options);
    EXPECT_EQ(outcome.status, 0) << outcome;
    std::map<std::string, std::string> verdicts;
    std::istringstream lines(outcome.err);
    const std::regex test_name_pattern(R"(^test_\w+ \(tests\.([\w.]+)\))");
    const std::regex verdict_pattern(R"((^|\.\.\. )(ok|skipped .*)$)");
    std::string name;
    std::smatch match;
    for (std::string line; std::getline(lines, line);) {
      if (std::regex_search(line, match, test_name_pattern)) name = match[1];
      if (std::regex_search(line, match, verdict_pattern)) verdicts[name] = match[2];
    }
    EXPECT_EQ(verdicts.size(), 273U);
    return verdicts;
  }
};

std::ptrdiff_t count_passed(const std::map<std::string, std::string>& verdicts) {
  return std::ranges::count_if(verdicts, [](const auto& entry) { return entry.second == "ok"; });
}

// tests/data/rxe-passing-tests.txt lists the 87 tests, of the suite's 273, that pass on Linux's soft-RoCE.
TEST_F(PythonSuite, PassesEveryTestThatSoftRocePassesAndMore) {
  std::map<std::string, std::string> verdicts = run_suite("--gid 3", "");
  EXPECT_GE(count_passed(verdicts), 120);
  std::ifstream soft_roce_passes(source_path("tests/data/rxe-passing-tests.txt"));
  int listed = 0;
  for (std::string name; soft_roce_passes >> name; ++listed) {
    name = name.substr(name.find("test_"));
    // libmlx5 itself refuses to create a QP with atomic writes.
    if (name.ends_with("test_qp_ex_rc_atomic_write")) continue;
    EXPECT_EQ(verdicts[name], "ok") << name;
  }
  EXPECT_EQ(listed, 87);
}

TEST_F(PythonSuite, PassesOnInfiniBandToo) { EXPECT_GE(count_passed(run_suite("", kInfiniBand)), 120); }

}  // namespace
}  // namespace verbatim::test
