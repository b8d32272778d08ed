// Runs programs built by nvcc on the virtual GPU, through Verbatim's replacements for the CUDA libraries.
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class Cuda : public CommandTest {
 protected:
  void SetUp() override { REQUIRE_CUDA(); }
  Outcome run_case(const std::string& name) const { return exec(program("cuda_cases") + " " + name); }
};

// One case of a program in tests/programs/.
struct KernelCase {
  const char* program;
  const char* name;
};

class CudaCase : public Cuda, public ::testing::WithParamInterface<KernelCase> {};

TEST_P(CudaCase, PassesReproducibly) {
  const Outcome outcome = exec(program(GetParam().program) + " " + GetParam().name);
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.result["reproducible"], true);
}

INSTANTIATE_TEST_SUITE_P(
    , CudaCase,
    ::testing::Values(KernelCase{"instruction_cases", "integers"},
                      KernelCase{"instruction_cases", "intrinsics"}, KernelCase{"instruction_cases", "warps"},
                      KernelCase{"float_cases", "floats"}, KernelCase{"float_cases", "reduction"},
                      KernelCase{"cuda_cases", "barriers"}, KernelCase{"cuda_cases", "independent_threads"},
                      KernelCase{"cuda_cases", "streams_and_events"}, KernelCase{"cuda_cases", "host_memory"},
                      KernelCase{"cuda_cases", "bad_calls"}, KernelCase{"device_cases", "cooperative"}),
    [](const auto& test) { return test.param.name; });

// A green context is a CUDA context that owns only some of the GPU's multiprocessors.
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

// CUDA_DEVICE_MAX_CONNECTIONS sets the number of hardware work queues. With one queue, a kernel cannot
// overtake a kernel of another stream, which itself waits 100 us for its predecessor.
TEST_F(Cuda, StreamsThatShareAWorkQueueBlockEachOther) {
  const auto delay_us = [&](const std::string& queues) {
    return std::stod(
        exec("env CUDA_DEVICE_MAX_CONNECTIONS=" + queues + " " + program("device_cases") + " work_queues")
            .out);
  };
  EXPECT_NEAR(delay_us("1"), 100, 10);
  EXPECT_LT(delay_us("2"), 10);
}

// The kernel that does the put competes with 20 waves of other blocks, which take 200 us each. It waits for
// all the waves at equal priority, for one at high priority, and for none on reserved multiprocessors. The
// other blocks have a head start of 23 us, which shortens the wait.
TEST_F(Cuda, PriorityAndReservedMultiprocessorsCutLatency) {
  const std::string example = build_path("examples/green_contexts");
  if (!std::filesystem::exists(example)) GTEST_SKIP() << "green contexts need CUDA 12.5";
  const Outcome outcome =
      run_file(source_path("scenarios/green-contexts.yaml"), "--set 'workloads.0.command.0=" + example + "'");
  ASSERT_EQ(outcome.status, 0) << outcome;
  const auto latency_us = [&](const std::string& label) {
    return std::stod(outcome.out.substr(outcome.out.find(label) + label.size()));
  };
  EXPECT_NEAR(latency_us("equal priority"), 20 * 200, 30);
  EXPECT_NEAR(latency_us("high priority"), 200, 30);
  EXPECT_LT(latency_us("reserved SMs"), 15);
}

// The program runs six rounds of 64 threads. Two rounds post a put (1 WQE), two a put and a signal (2), and
// two a put, a WAIT and a counter update (3).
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
            find_line_number("tests/programs/cuda/cuda_cases.cu", "the line of the fault"));
  for (const auto& [name, text] :
       {std::pair{"misaligned", "is misaligned"}, {"assertion", "assertion `value > 0` failed"}}) {
    const Outcome other = run_case(name);
    EXPECT_THAT(other.out, HasSubstr("passed"));
    EXPECT_THAT(other.err, HasSubstr(text));
  }
}

TEST_F(Cuda, AnUnimplementedCallOrInstructionIsReportedByName) {
  for (const auto& [name, text] : {std::pair{"unimplemented_instruction", "pmevent at "},
                                   {"unimplemented_call", "cudaDestroyTextureObject is not implemented"}}) {
    const Outcome outcome = run_case(name);
    EXPECT_EQ(outcome.status, 125);
    EXPECT_THAT(outcome.err, HasSubstr(text));
  }
}

TEST_F(Cuda, AStaticRuntimeIsReportedWithItsRemedy) {
  EXPECT_THAT(exec(program("static_runtime")).err, HasSubstr("-cudart shared"));
}

TEST_F(Cuda, PtxIsFoundBesideTheBinaryOrInANamedFolder) {
  shell("cp " + program("cuda_cases") + " app && cp -r " + program("cuda_cases.ptx") +
        " kept && rm kept/build-record");
  EXPECT_THAT(exec("./app barriers").err,
              AllOf(HasSubstr("no PTX defines verbatim::test::reverse"), HasSubstr("--ptx DIR")));
  EXPECT_EQ(exec("./app barriers", "--ptx kept").err, "");
  shell("touch -d 2001-01-01 kept/*.ptx");
  const Outcome with_old_ptx = exec("./app barriers", "--ptx kept");
  EXPECT_EQ(with_old_ptx.status, 0);
  EXPECT_THAT(with_old_ptx.err, HasSubstr("may be stale"));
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
