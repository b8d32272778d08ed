// Takes the fences out of a put's PTX, one at a time.
#include <regex>
#include <sstream>

#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class Fences : public CommandTest {
 protected:
  void SetUp() override {
    REQUIRE_CUDA();
    ASSERT_TRUE(std::filesystem::exists(build_path("bench/put_bench")));
    std::istringstream text(read_text(build_path("bench/put_bench.ptx/put_bench.ptx")));
    for (std::string line; std::getline(text, line);) lines_.push_back(line);
  }

  Outcome run_with(const std::string& arguments, std::size_t at, const std::string& line) const {
    std::string text;
    for (std::size_t index = 0; index < lines_.size(); ++index)
      text += (index == at ? line : lines_[index]) + "\n";
    write("edited/put_bench.ptx", text);
    return exec("'" + build_path("bench/put_bench") + "' " + arguments, "--ptx edited");
  }

  // For each fence that the kernel executes, in the order of the text: whether its loss is reported.
  std::vector<bool> verdicts(const std::string& library, const std::string& sharing, int threads) const {
    const std::string arguments = library + " " + sharing + " " + std::to_string(threads) + " 256";
    EXPECT_THAT(run_with(arguments, 0, lines_[0]).result["findings"], ::testing::IsEmpty());
    const std::regex fence(R"((@!?\w+ )?(fence\.(acq_rel|release|sc)|membar)[^;]*;)");
    const std::string kernel = library + "_" + sharing;
    std::vector<bool> reported;
    bool inside = false;
    for (std::size_t at = 0; at < lines_.size(); ++at) {
      const std::string& line = lines_[at];
      if (line.find(".entry ") != std::string::npos) inside = line.find(kernel) != std::string::npos;
      if (!inside || !std::regex_search(line, fence)) continue;
      if (run_with(arguments, at, std::regex_replace(line, fence, "trap;")).status == 0) continue;
      const Outcome outcome = run_with(arguments, at, std::regex_replace(line, fence, ""));
      reported.push_back(outcome.status != 0 && outcome.finding("unfenced-wqe")["severity"] == "error");
    }
    return reported;
  }

  std::vector<std::string> lines_;
};

using ::testing::ElementsAre;

// One lies between the WQE and the record, and one between the record and the doorbell.
TEST_F(Fences, EachOfOursIsMissed) {
  EXPECT_THAT(verdicts("gdaki", "exclusive", 1), ElementsAre(true, true));
  EXPECT_THAT(verdicts("gdaki", "shared", 64), ElementsAre(true, true));
}

// A shared QP has three: before the WQE is marked ready, and before each of two doorbells. The first doorbell
// needs none, since the WQE is published by then and the second doorbell follows the record.
TEST_F(Fences, EachThatGpunetioNeedsIsMissed) {
  if (std::ranges::none_of(
          lines_, [](const std::string& line) { return line.find("gpunetio_shared") != std::string::npos; }))
    GTEST_SKIP() << "NCCL's GPUNetIO headers are not installed";
  EXPECT_THAT(verdicts("gpunetio", "exclusive", 1), ElementsAre(true, true));
  EXPECT_THAT(verdicts("gpunetio", "shared", 64), ElementsAre(true, false, true));
}

}  // namespace
}  // namespace verbatim::test
