// Tests the families of the CUDA API that communication libraries use, by running the programs in
// tests/programs/cuda/ under the emulator.
#include <regex>

#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class CudaApi : public CommandTest {
 protected:
  void SetUp() override { REQUIRE_CUDA(); }
};

// One case of a program in tests/programs/.
struct ProgramCase {
  const char* program;
  const char* name;
};

class CudaApiCase : public CudaApi, public ::testing::WithParamInterface<ProgramCase> {};

TEST_P(CudaApiCase, PassesItsOwnChecks) {
  const Outcome outcome = exec(program(GetParam().program) + " " + GetParam().name,
                               "--set host.gpus=2 --allow-idle --timeout 60s");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("passed"));
}

INSTANTIATE_TEST_SUITE_P(, CudaApiCase,
                         ::testing::ValuesIn(std::vector<ProgramCase>{
                             {"memory_cases", "aliased_mappings"},
                             {"memory_cases", "host_allocation"},
                             {"memory_cases", "shared_handle"},
                             {"memory_cases", "ipc"},
                             {"memory_cases", "pools"},
                             {"memory_cases", "pointers_and_copies"},
                             {"memory_cases", "out_of_memory"},
                             {"stream_cases", "host_functions"},
                             {"stream_cases", "stream_memory_operations"},
                             {"stream_cases", "per_thread_streams"},
                             {"stream_cases", "captured_graph"},
                             {"stream_cases", "edited_capture_dependencies"},
                             {"stream_cases", "explicit_graph"},
                             {"stream_cases", "updated_graph"},
                             {"stream_cases", "bad_captures"},
                             {"stream_cases", "user_objects"},
                             {"driver_cases", "contexts"},
                             {"driver_cases", "get_proc_address"},
                             {"driver_cases", "modules"},
                             {"driver_cases", "attributes"},
                             {"driver_cases", "nvml"},
                             {"driver_cases", "recursion"},
                             {"driver_cases", "fp8"}}),
                         [](const auto& test) { return test.param.name; });

TEST_F(CudaApi, AKernelThatBreaksALimitFaultsAndTheFindingSaysWhy) {
  for (const auto& [command, cause] :
       {std::pair{program("memory_cases") + " read_only_mapping", "may only read"},
        {program("driver_cases") + " stack_overflow", "cudaLimitStackSize"}}) {
    const Outcome outcome = exec(command);
    EXPECT_THAT(outcome.out, HasSubstr("passed"));
    EXPECT_THAT(outcome.finding("gpu-fault")["message"].get<std::string>(), HasSubstr(cause));
  }
}

// If the simulator stored every byte, each heap would take over 1 GiB, or 64 MiB for just the part that the
// kernel clears. The test turns off AddressSanitizer's quarantine, which would keep freed memory and so raise
// the peak.
TEST_F(CudaApi, HeapsThatAreUntouchedOrUniformlyFilledTakeNoHostMemory) {
  const auto peak_memory_bytes = [&](int hosts) {
    write("heaps.yaml", "fabric: {topology: {kind: star, hosts: " + std::to_string(hosts) +
                            "}}\nworkloads: [{command: [" + program("memory_cases") + ", sparse_heap]}]\n");
    const Outcome outcome =
        shell("ASAN_OPTIONS=quarantine_size_mb=0 verbatim run heaps.yaml --json result.json");
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.result.at("cost").at("peak_memory_bytes").get<double>();
  };
  const double bytes_per_host = (peak_memory_bytes(8) - peak_memory_bytes(2)) / 6;
  EXPECT_LT(bytes_per_host, 7 << 20);
}

// The digest is a hash of what the emulated hardware did. The program ignores the variables A and B, but
// launches two blocks instead of one if WIDE is set.
TEST_F(CudaApi, TheDigestDependsOnKernelLaunches) {
  const auto digest = [&](const std::string& setting) {
    return exec("env " + setting + " " + program("driver_cases") + " idle_kernel").result["digest"];
  };
  EXPECT_EQ(digest("A=1"), digest("B=1"));
  EXPECT_NE(digest("A=1"), digest("WIDE=1"));
}

// In the output of nm, an implemented call has the type T. A call that is not implemented is exported too, as
// a weak symbol (W).
TEST_F(CudaApi, TheManualListsTheCallsThatAreImplemented) {
  const auto names_in = [](const std::string& text, const std::string& pattern) {
    std::set<std::string> names;
    const std::regex expression(pattern);
    for (std::sregex_iterator match(text.begin(), text.end(), expression), end; match != end; ++match)
      names.insert(match->str(1));
    return names;
  };
  const std::string symbols =
      shell("nm -D --defined-only '" + build_path("lib/verbatim") + "'/libverbatim-{cudart,cuda,nvml}.so")
          .out;
  const std::string name = "((?:cu|nvml)[A-Za-z0-9]+)";
  const std::set<std::string> implemented = names_in(symbols, " T " + name + "(?:_v[0-9])?[@\n]");
  const std::set<std::string> declared = names_in(symbols, " [TW] " + name);
  std::set<std::string> listed = names_in(read_text(source_path("docs/cuda-calls.md")), "`" + name + "`");
  // The manual may list calls that this version of the toolkit does not have.
  std::erase_if(listed,
                [&](const std::string& call) { return call.starts_with("cu") && !declared.contains(call); });
  EXPECT_GT(implemented.size(), 300U);
  std::vector<std::string> differences;
  std::ranges::set_symmetric_difference(implemented, listed, std::back_inserter(differences));
  EXPECT_THAT(differences, ::testing::IsEmpty());
}

}  // namespace
}  // namespace verbatim::test
