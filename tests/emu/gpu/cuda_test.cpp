// Programs built by nvcc, on the CUDA stand-ins.
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class Cuda : public CommandTest {
 protected:
  void SetUp() override { REQUIRE_CUDA(); }
  Outcome run_case(const std::string& name) const { return exec(program("cuda_cases") + " " + name); }
};

class CudaCase : public Cuda, public ::testing::WithParamInterface<std::pair<const char*, const char*>> {};

TEST_P(CudaCase, Passes) {
  const Outcome outcome = exec(program(GetParam().first) + " " + GetParam().second);
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.result["reproducible"], true);
}

INSTANTIATE_TEST_SUITE_P(
    , CudaCase,
    ::testing::Values(std::pair{"instruction_cases", "integers"},
                      std::pair{"instruction_cases", "intrinsics"}, std::pair{"instruction_cases", "warps"},
                      std::pair{"float_cases", "floats"}, std::pair{"float_cases", "reduction"},
                      std::pair{"cuda_cases", "barriers"}, std::pair{"cuda_cases", "independent_threads"},
                      std::pair{"cuda_cases", "streams_and_events"}, std::pair{"cuda_cases", "host_memory"},
                      std::pair{"cuda_cases", "bad_calls"}, std::pair{"device_cases", "cooperative"}),
    [](const auto& test) { return test.param.second; });

TEST_F(Cuda, GreenContextsConfineKernels) {
  const Outcome outcome = run_case("green_contexts");
  if (outcome.out.starts_with("skipped")) GTEST_SKIP() << outcome.out;
  EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST_F(Cuda, TheRuntimesGreenContextsSplitMultiprocessorsAndWorkQueues) {
  const Outcome outcome = exec(program("device_cases") + " execution_contexts");
  if (outcome.out.starts_with("skipped")) GTEST_SKIP() << outcome.out;
  EXPECT_EQ(outcome.status, 0) << outcome;
}

// In one work queue, a kernel cannot pass another stream's, which waits 100 us for its predecessor.
TEST_F(Cuda, StreamsThatShareAWorkQueueHoldEachOtherUp) {
  const auto delay_us = [&](const std::string& queues) {
    return std::stod(
        exec("env CUDA_DEVICE_MAX_CONNECTIONS=" + queues + " " + program("device_cases") + " work_queues")
            .out);
  };
  EXPECT_NEAR(delay_us("1"), 100, 10);
  EXPECT_LT(delay_us("2"), 10);
}

// The put waits for 20 waves of 200 us, for one, or for none, less the 23 us head start.
TEST_F(Cuda, PriorityAndReservedMultiprocessorsCutLatency) {
  const std::string example = build_path("examples/green_contexts");
  if (!std::filesystem::exists(example)) GTEST_SKIP() << "green contexts need CUDA 12.5";
  const Outcome outcome =
      run_file(source_path("scenarios/green-contexts.yaml"), "--set 'workloads.0.command.0=" + example + "'");
  ASSERT_EQ(outcome.status, 0) << outcome;
  const auto latency = [&](const std::string& way) {
    return std::stod(outcome.out.substr(outcome.out.find(way) + way.size()));
  };
  EXPECT_NEAR(latency("equal priority"), 20 * 200, 30);
  EXPECT_NEAR(latency("high priority"), 200, 30);
  EXPECT_LT(latency("reserved SMs"), 15);
}

// Six rounds of 64 threads: two each of put, of put and signal, and of put, WAIT and counter.
TEST_F(Cuda, GpunetioMovesVerifiedData) {
  const Outcome outcome = exec(program("gpunetio_cases") + " operations");
  if (outcome.out.starts_with("skipped")) GTEST_SKIP() << outcome.out;
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.metric("wqes"), 2 * 64 * (1 + 2 + 3));
}

TEST_F(Cuda, SeparatelyCompiledFilesAreLinked) {
  const Outcome outcome = exec(program("linked"));
  EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST_F(Cuda, PrintfReachesTheProgramsOutput) {
  EXPECT_EQ(run_case("variables_and_printf").out,
            "-7|   ab|0x10000000000|x  |%|2.50\nvariables_and_printf passed\n");
}

TEST_F(Cuda, AFaultNamesItsThreadAndLine) {
  const Outcome outcome = run_case("out_of_bounds");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, HasSubstr("passed"));
  EXPECT_EQ(outcome.finding("gpu-fault")["thread"], 37);
  EXPECT_EQ(outcome.finding("gpu-fault")["line"],
            line_of("tests/programs/cuda/cuda_cases.cu", "the line of the fault"));
  for (const auto& [name, text] :
       {std::pair{"misaligned", "is misaligned"}, {"assertion", "assertion `value > 0` failed"}}) {
    const Outcome other = run_case(name);
    EXPECT_THAT(other.out, HasSubstr("passed"));
    EXPECT_THAT(other.err, HasSubstr(text));
  }
}

TEST_F(Cuda, WhatIsNotImplementedIsNamed) {
  for (const auto& [name, text] : {std::pair{"unimplemented_instruction", "pmevent at "},
                                   {"unimplemented_call", "cudaDestroyTextureObject is not implemented"}}) {
    const Outcome outcome = run_case(name);
    EXPECT_EQ(outcome.status, 125);
    EXPECT_THAT(outcome.err, HasSubstr(text));
  }
}

TEST_F(Cuda, AStaticRuntimeGetsItsRemedy) {
  EXPECT_THAT(exec(program("static_runtime")).err, HasSubstr("-cudart shared"));
}

TEST_F(Cuda, PtxIsFoundBesideTheBinaryOrInANamedFolder) {
  shell("cp " + program("cuda_cases") + " app && cp -r " + program("cuda_cases.ptx") +
        " kept && rm kept/build-record");
  EXPECT_THAT(exec("./app barriers").err,
              AllOf(HasSubstr("no PTX defines verbatim::test::reverse"), HasSubstr("--ptx DIR")));
  EXPECT_EQ(exec("./app barriers", "--ptx kept").err, "");
  shell("touch -d 2001-01-01 kept/*.ptx");
  const Outcome old = exec("./app barriers", "--ptx kept");
  EXPECT_EQ(old.status, 0);
  EXPECT_THAT(old.err, HasSubstr("may be stale"));
  shell("sed 's/add.s32/sub.s32/' kept/cuda_cases.ptx > kept/other.ptx");
  EXPECT_THAT(exec("./app barriers", "--ptx kept").err, HasSubstr("is defined in both"));
}

TEST_F(Cuda, StalePtxIsRefused) {
  shell("cp " + program("cuda_cases") + " app && cp -r " + program("instruction_cases.ptx") + " app.ptx");
  EXPECT_THAT(exec("./app barriers").err, HasSubstr("another build of the program"));
  shell("rm -r app.ptx && cp -r " + program("cuda_cases.ptx") + " app.ptx && echo >> app.ptx/cuda_cases.ptx");
  EXPECT_THAT(exec("./app barriers").err, HasSubstr("cuda_cases.ptx has changed since the build"));
}

}  // namespace
}  // namespace verbatim::test
