// Tests `--gpu real`, which runs kernels on this machine's own GPU while the NICs stay emulated, and checks
// the CUDA test programs against a real GPU. The RealGpu tests are skipped on a machine without a GPU;
// scripts/gpu-checks runs them. The MockedGpu tests use a mock of NVIDIA's libraries instead.
#include "emu/supervisor/launch/real_gpu.hpp"

#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class RealGpu : public CommandTest {
 protected:
  void SetUp() override {
    REQUIRE_CUDA();
    const std::string refusal = supervisor::why_real_gpu_is_unusable();
    if (refusal.empty()) return;
    ASSERT_EQ(std::getenv("VERBATIM_REQUIRE_GPU"), nullptr) << refusal;
    GTEST_SKIP() << refusal;
  }
};

// These cases compare a kernel's results with the host's, so they must pass on a real GPU too.
TEST_F(RealGpu, PassesTheInstructionTests) {
  for (const auto& [name, case_name] : {std::pair{"instruction_cases", "integers"},
                                        {"instruction_cases", "intrinsics"},
                                        {"instruction_cases", "warps"},
                                        {"float_cases", "floats"},
                                        {"float_cases", "reduction"}}) {
    const Outcome outcome = shell(program(name) + " " + case_name);
    EXPECT_EQ(outcome.status, 0) << case_name << outcome;
  }
}

// These cases do not depend on the model of GPU. They also run on Verbatim's replacements for the CUDA
// libraries, so passing on real hardware shows that those replacements match CUDA.
TEST_F(RealGpu, PassesTheApiCases) {
  const std::map<std::string, std::vector<std::string>> cases{
      {"memory_cases",
       {"aliased_mappings", "read_only_mapping", "host_allocation", "shared_handle", "pools",
        "pointers_and_copies"}},
      {"stream_cases",
       {"host_functions", "stream_memory_operations", "per_thread_streams", "captured_graph",
        "edited_capture_dependencies", "explicit_graph", "updated_graph", "bad_captures", "user_objects"}},
      {"driver_cases", {"contexts", "get_proc_address", "modules", "recursion", "fp8"}}};
  for (const auto& [name, case_names] : cases) {
    for (const std::string& case_name : case_names) {
      const Outcome outcome = shell("timeout 20 " + program(name) + " " + case_name);
      EXPECT_EQ(outcome.status, 0) << case_name << outcome;
    }
  }
}

TEST_F(RealGpu, RunsTheBuiltInWorkloads) {
  const Outcome outcome = run_file(source_path("scenarios/incast.yaml"), "--gpu real --timeout 200s");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.metric("bytes_verified"), 16e6);
  EXPECT_EQ(outcome.metric("gpu_instructions"), 0);
}

TEST_F(RealGpu, RunsTheExamples) {
  for (const std::string name : {"put", "ring"}) {
    const Outcome outcome =
        run("fabric: {topology: {kind: star, hosts: 2}}\nexpect: [wqes >= 2]\nworkloads: [{command: ['" +
                build_path("examples/" + name) + "']}]\n",
            "--gpu real --timeout 100s");
    EXPECT_EQ(outcome.status, 0) << outcome;
  }
}

class MockedGpu : public CommandTest {
 protected:
  void SetUp() override { REQUIRE_CUDA(); }
  Outcome run_with_mock(const std::string& command) const {
    return shell("LD_LIBRARY_PATH=" + program("mock") + " verbatim exec --gpu real --json result.json -- " +
                 command);
  }
};

TEST_F(MockedGpu, TheNicReachesMemoryThatTheProgramAllocated) {
  const Outcome outcome = run_with_mock(program("real_gpu_cases") + " own_memory");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.result["irreproducible_because"], "kernels run on a real GPU");
}

TEST_F(MockedGpu, GdakiStagesThroughTheHostAndUsesItsProxy) {
  EXPECT_THAT(run_with_mock("verbatim info").out,
              AllOf(HasSubstr("Mock at"), HasSubstr("gpu        yes: staged through the host"),
                    HasSubstr("auto       yes: proxy")));
}

TEST_F(MockedGpu, WithoutAGpuTheFlagIsRefused) {
  const Outcome outcome =
      shell("CUDA_VISIBLE_DEVICES= verbatim run --gpu real '" + source_path("scenarios/incast.yaml") + "'");
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err, HasSubstr("--gpu real: NVIDIA's driver"));
}

}  // namespace
}  // namespace verbatim::test
