// Removes the fences from the PTX of bench/put_bench.cu, one at a time, and checks that Verbatim's race
// checker reports each missing fence.
#include <regex>
#include <sstream>

#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

using ::testing::ElementsAre;

class Fences : public CommandTest {
 protected:
  void SetUp() override {
    REQUIRE_CUDA();
    ASSERT_TRUE(std::filesystem::exists(build_path("bench/put_bench")));
    std::istringstream text(read_text(build_path("bench/put_bench.ptx/put_bench.ptx")));
    for (std::string line; std::getline(text, line);) ptx_lines_.push_back(line);
  }

  Outcome run_with_line_replaced(const std::string& arguments, std::size_t line_index,
                                 const std::string& replacement) const {
    std::string text;
    for (std::size_t index = 0; index < ptx_lines_.size(); ++index)
      text += (index == line_index ? replacement : ptx_lines_[index]) + "\n";
    write("edited/put_bench.ptx", text);
    return exec("'" + build_path("bench/put_bench") + "' " + arguments, "--ptx edited");
  }

  // Returns, for each fence that the kernel executes, whether its removal is reported. The entries are in the
  // order of the PTX. A fence counts as executed if the run fails when a trap takes its place.
  std::vector<bool> is_removal_reported(const std::string& library, const std::string& sharing,
                                        int threads) const {
    const std::string arguments = library + " " + sharing + " " + std::to_string(threads) + " 256";
    // Replacing a line with itself changes nothing.
    const Outcome unedited = run_with_line_replaced(arguments, 0, ptx_lines_[0]);
    EXPECT_THAT(unedited.result["findings"], ::testing::IsEmpty());

    const std::regex fence(R"((@!?\w+ )?(fence\.(acq_rel|release|sc)|membar)[^;]*;)");
    const std::string kernel = library + "_" + sharing;
    std::vector<bool> reported;
    bool is_in_kernel = false;
    for (std::size_t index = 0; index < ptx_lines_.size(); ++index) {
      const std::string& line = ptx_lines_[index];
      if (line.find(".entry ") != std::string::npos) is_in_kernel = line.find(kernel) != std::string::npos;
      if (!is_in_kernel || !std::regex_search(line, fence)) continue;
      const auto run_with_fence_as = [&](const char* instruction) {
        return run_with_line_replaced(arguments, index, std::regex_replace(line, fence, instruction));
      };
      if (const bool is_executed = run_with_fence_as("trap;").status != 0; !is_executed) continue;
      const Outcome outcome = run_with_fence_as("");
      reported.push_back(outcome.status != 0 && outcome.finding("unfenced-wqe")["severity"] == "error");
    }
    return reported;
  }

  std::vector<std::string> ptx_lines_;
};

// One fence lies between the WQE and the doorbell record, and one between the record and the doorbell.
TEST_F(Fences, RemovingAnyGdakiFenceIsReported) {
  EXPECT_THAT(is_removal_reported("gdaki", "exclusive", /*threads=*/1), ElementsAre(true, true));
  EXPECT_THAT(is_removal_reported("gdaki", "shared", /*threads=*/64), ElementsAre(true, true));
}

// In GPUNetIO, a put on a shared QP has three fences: one before the WQE is marked ready, and one before each
// of two doorbells. The first doorbell needs none, because the WQE is already visible and the second doorbell
// follows the doorbell record.
TEST_F(Fences, RemovingAFenceThatGpunetioNeedsIsReported) {
  const auto names_gpunetio = [](const std::string& line) {
    return line.find("gpunetio_shared") != std::string::npos;
  };
  if (std::ranges::none_of(ptx_lines_, names_gpunetio))
    GTEST_SKIP() << "NCCL's GPUNetIO headers are not installed";
  EXPECT_THAT(is_removal_reported("gpunetio", "exclusive", /*threads=*/1), ElementsAre(true, true));
  EXPECT_THAT(is_removal_reported("gpunetio", "shared", /*threads=*/64), ElementsAre(true, false, true));
}

}  // namespace
}  // namespace verbatim::test
