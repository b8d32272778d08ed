// Correct programs pass under hostile schedules, with no finding of severity error.
#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

const std::string kHostile = " --set schedule=hostile ";

struct Program {
  std::string title;
  std::string name;
  std::string which;
  std::string flags{};
};

class CorrectKernels : public CommandTest, public ::testing::WithParamInterface<std::tuple<Program, int>> {};

TEST_P(CorrectKernels, Pass) {
  REQUIRE_CUDA();
  const auto& [what, seeds] = GetParam();
  const std::string flags = what.flags + kHostile + "--seeds 1.." + std::to_string(seeds);
  const Outcome outcome =
      what.which.empty() ? run_file(source_path(what.name), flags) : run_pair(what.name, what.which, flags);
  EXPECT_EQ(outcome.status, 0) << outcome;
}

const auto kPrograms = ::testing::Values(
    Program{"incast", "scenarios/incast.yaml", "", "--set workloads.gather.size=100KB --set 'expect=[]'"},
    Program{"ring", "examples/ring.yaml", "",
            "--set 'workloads.ring.command.0=" + build_path("examples/ring") + "'"},
    Program{"shared_queue", "kernel_cases", "shared_queue"},
    Program{"smallest_ring", "kernel_cases", "smallest_ring",
            "--set 'faults=[{link: [host2, switch0], loss: 0.02}]'"},
    Program{"all_operations", "matrix_cases", "full_ring"},
    Program{"blueflame", "matrix_cases", "full_ring", "--set workloads.0.env.DOORBELL=blueflame"},
    Program{"peers", "matrix_cases", "full_ring", "--set host.gpus=2"});
const auto kTitle = [](const auto& test) { return std::get<0>(test.param).title; };
INSTANTIATE_TEST_SUITE_P(Usual, CorrectKernels, ::testing::Combine(kPrograms, ::testing::Values(2)), kTitle);
INSTANTIATE_TEST_SUITE_P(Long, CorrectKernels, ::testing::Combine(kPrograms, ::testing::Values(100)), kTitle);

class LongCorrectCode : public Perftest {};

TEST_F(LongCorrectCode, GpunetiosHeadersPass) {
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
    for (const char* kind : {"_bw -q 4", "_lat"}) {
      for (int seed = 1; seed <= 5; ++seed)
        EXPECT_GE(measure("ib_" + verb + kind + " -n 200", kHostile + "--seed " + std::to_string(seed))[1],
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
      const Outcome outcome = pair(command, command + " 127.0.0.1", kHostile + "--seeds 1..3");
      EXPECT_EQ(outcome.status, 0) << test << outcome;
    }
  }
}

}  // namespace
}  // namespace verbatim::test
