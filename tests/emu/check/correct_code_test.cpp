// Guards against false reports by the checker: correct programs must pass even under hostile schedules, which
// add random delays that hardware is allowed to have.
#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

const std::string kHostile = " --set schedule=hostile ";

struct CorrectProgram {
  std::string title;
  std::string path;       // a scenario file, or the name of a test program
  std::string case_name;  // empty for a scenario file
  std::string flags{};
};

// The second parameter is the number of seeds.
class CorrectKernels : public CommandTest,
                       public ::testing::WithParamInterface<std::tuple<CorrectProgram, int>> {};

TEST_P(CorrectKernels, Pass) {
  REQUIRE_CUDA();
  const auto& [correct, seeds] = GetParam();
  const std::string flags = correct.flags + kHostile + "--seeds 1.." + std::to_string(seeds);
  const Outcome outcome = correct.case_name.empty()
                              ? run_file(source_path(correct.path), flags)
                              : run_on_two_ranks(correct.path, correct.case_name, flags);
  EXPECT_EQ(outcome.status, 0) << outcome;
}

const auto kPrograms = ::testing::Values(
    CorrectProgram{"incast", "scenarios/incast.yaml", "",
                   "--set workloads.gather.size=100KB --set 'expect=[]'"},
    CorrectProgram{"ring", "examples/ring.yaml", "",
                   "--set 'workloads.ring.command.0=" + build_path("examples/ring") + "'"},
    CorrectProgram{"shared_queue", "kernel_cases", "shared_queue"},
    CorrectProgram{"smallest_ring", "kernel_cases", "smallest_ring",
                   "--set 'faults=[{link: [host2, switch0], loss: 0.02}]'"},
    CorrectProgram{"all_operations", "matrix_cases", "full_ring"},
    CorrectProgram{"blueflame", "matrix_cases", "full_ring", "--set workloads.0.env.DOORBELL=blueflame"},
    CorrectProgram{"peers", "matrix_cases", "full_ring", "--set host.gpus=2"});
const auto kTitle = [](const auto& test) { return std::get<0>(test.param).title; };
INSTANTIATE_TEST_SUITE_P(Usual, CorrectKernels, ::testing::Combine(kPrograms, ::testing::Values(2)), kTitle);
INSTANTIATE_TEST_SUITE_P(Long, CorrectKernels, ::testing::Combine(kPrograms, ::testing::Values(100)), kTitle);

class LongCorrectCode : public Perftest {};

TEST_F(LongCorrectCode, GpunetioPasses) {
  REQUIRE_CUDA();
  for (const std::string sharing : {"shared 128", "exclusive 1"}) {
    const Outcome outcome = exec("'" + build_path("bench/put_bench") + "' gpunetio " + sharing + " 2048",
                                 kHostile + "--seeds 1..100 --jobs 2");
    if (outcome.out.find("skipped") != std::string::npos) GTEST_SKIP() << outcome.out;
    EXPECT_EQ(outcome.status, 0) << outcome;
  }
}

TEST_F(LongCorrectCode, PerftestPasses) {
  for (const std::string verb : {"write", "read", "send", "atomic"}) {
    for (const char* variant : {"_bw -q 4", "_lat"}) {
      for (int seed = 1; seed <= 5; ++seed)
        EXPECT_GE(run_perftest("ib_" + verb + variant + " -n 200",
                               kHostile + "--seed " + std::to_string(seed))[kIterationsColumn],
                  200);
    }
  }
}

TEST_F(LongCorrectCode, UcxPasses) {
  for (const char* test :
       {"tag_lat", "tag_bw -s 100000", "ucp_put_lat", "ucp_put_bw -s 10000", "ucp_get", "ucp_fadd"}) {
    for (const char* transport : {"rc_x", "dc_x"}) {
      const std::string command =
          std::string("UCX_TLS=") + transport + " ucx_perftest -p $port -n 100 -w 10 -t " + test;
      const Outcome outcome =
          run_server_and_client(command, command + " 127.0.0.1", kHostile + "--seeds 1..3");
      EXPECT_EQ(outcome.status, 0) << test << outcome;
    }
  }
}

}  // namespace
}  // namespace verbatim::test
