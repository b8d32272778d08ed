// rdma-core's own tests, which Debian's python3-pyverbs ships.
#include <fstream>
#include <regex>

#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

class PythonSuite : public StockTest {
 protected:
  // Each test's verdict, by its module, class and name.
  std::map<std::string, std::string> run_suite(const std::string& options, const std::string& flags) const {
    const Outcome outcome = shell(
        "cp -r /usr/share/doc/rdma-core/tests . && gunzip -f tests/*.gz && verbatim exec --timeout 110s " +
        flags + " -- /usr/bin/python3 tests/run_tests.py -v --dev mlx5_0 " + options);
    EXPECT_EQ(outcome.status, 0) << outcome;
    std::map<std::string, std::string> verdicts;
    std::istringstream lines(outcome.err);
    const std::regex start(R"(^test_\w+ \(tests\.([\w.]+)\))");
    const std::regex end(R"((^|\.\.\. )(ok|skipped .*)$)");
    std::string name;
    std::smatch match;
    for (std::string line; std::getline(lines, line);) {
      if (std::regex_search(line, match, start)) name = match[1];
      if (std::regex_search(line, match, end)) verdicts[name] = match[2];
    }
    EXPECT_EQ(verdicts.size(), 273U);
    return verdicts;
  }
};

std::ptrdiff_t passes(const std::map<std::string, std::string>& verdicts) {
  return std::ranges::count_if(verdicts, [](const auto& entry) { return entry.second == "ok"; });
}

TEST_F(PythonSuite, PassesAllThatSoftRoceDoesAndMore) {
  std::map<std::string, std::string> verdicts = run_suite("--gid 3", "");
  EXPECT_GE(passes(verdicts), 120);
  std::ifstream list(source_path("tests/data/rxe-passing-tests.txt"));
  int listed = 0;
  for (std::string name; list >> name; ++listed) {
    name = name.substr(name.find("test_"));
    // libmlx5 itself refuses a QP with that operation.
    if (name.ends_with("test_qp_ex_rc_atomic_write")) continue;
    EXPECT_EQ(verdicts[name], "ok") << name;
  }
  EXPECT_EQ(listed, 87);
}

TEST_F(PythonSuite, PassesOnInfiniBandToo) { EXPECT_GE(passes(run_suite("", kInfiniBand)), 120); }

}  // namespace
}  // namespace verbatim::test
