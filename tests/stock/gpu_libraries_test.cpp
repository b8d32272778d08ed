// NCCL and NVSHMEM, unedited. They take long to build, so these tests take built trees from the environment:
// see docs/gpu-libraries.md.
#include <fmt/core.h>

#include <regex>

#include "tests/support/stock.hpp"

#define REQUIRE_TREE(variable) \
  if (std::getenv(variable) == nullptr) GTEST_SKIP() << variable " does not name a built tree"

namespace verbatim::test {
namespace {

using ::testing::IsEmpty;

std::string in_tree(const char* variable, const std::string& path) {
  const char* const tree = std::getenv(variable);
  return fmt::format("'{}/{}'", tree != nullptr ? tree : "", path);
}

class GpuLibrary : public StockTest {
 protected:
  // On two hosts, with a NIC for each GPU.
  Outcome launch(int gpus, const std::string& variables, const std::string& arguments,
                 const std::string& flags = "") const {
    return exec(fmt::format("env {} mpirun --allow-run-as-root {}", variables, arguments),
                fmt::format("--timeout 10min --set host.gpus={0} --set host.nics={0} {1}", gpus, flags));
  }
  static std::string with_nccl() { return "LD_LIBRARY_PATH=" + in_tree("VERBATIM_NCCL", "build/lib"); }
};

struct Collective {
  std::string name;
  int gpus;
  std::string fabric;
  bool in_graphs = false;
};

class LongNccl : public GpuLibrary, public ::testing::WithParamInterface<Collective> {};

TEST_P(LongNccl, GivesRightValuesOverEachGpusOwnNic) {
  REQUIRE_TREE("VERBATIM_NCCL");
  REQUIRE_TREE("VERBATIM_NCCL_TESTS");
  const auto& [name, gpus, fabric, in_graphs] = GetParam();
  const Outcome outcome =
      launch(gpus, with_nccl() + " NCCL_DEBUG=INFO NCCL_DEBUG_FILE=$PWD/log.%h.%p",
             fmt::format("{} -b 8 -e 8M -f 32 -n 1 -w 0 {}",
                         in_tree("VERBATIM_NCCL_TESTS", "build/" + name + "_perf"), in_graphs ? "-G 2" : ""),
             "--set fabric.kind=" + fabric);
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr(" 8388608 "), HasSubstr("Out of bounds values : 0 OK")));
  EXPECT_THAT(outcome.result["findings"], IsEmpty());

  // A line begins with its GPU. A send through a neighbour's NIC has that neighbour's rank in brackets.
  std::istringstream log(shell("grep -h 'via NET' log.*").out);
  const std::regex connection(R"(\S+ \[(\d)\] .* via NET/IB/(\d)(\(\d+\))?/GDRDMA.*)");
  int connections = 0;
  for (std::string line; std::getline(log, line); ++connections) {
    std::smatch match;
    ASSERT_TRUE(std::regex_match(line, match, connection)) << line;
    EXPECT_EQ(std::stoi(match[2]), std::stoi(match[3].matched ? match.str(3).substr(1) : match.str(1)) % gpus)
        << line;
  }
  EXPECT_GT(connections, 0);
}

std::vector<Collective> collectives() {
  std::vector<Collective> all{{"all_reduce", 1, "roce", true}, {"alltoall", 4, "roce", true}};
  for (const char* name : {"all_reduce", "all_gather", "reduce_scatter", "alltoall", "sendrecv"}) {
    for (const int gpus : {1, 4}) {
      for (const char* fabric : {"roce", "infiniband"}) all.push_back({name, gpus, fabric});
    }
  }
  return all;
}
INSTANTIATE_TEST_SUITE_P(, LongNccl, ::testing::ValuesIn(collectives()), [](const auto& test) {
  return fmt::format("{}_{}_gpus_{}{}", test.param.name, 2 * test.param.gpus, test.param.fabric,
                     test.param.in_graphs ? "_graphs" : "");
});

class LongNcclDeviceApi : public GpuLibrary, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override { REQUIRE_TREE("VERBATIM_NCCL"); }
  Outcome expect_pass(const std::string& example, int ranks, const std::string& variables) const {
    // The loss comes early, since the examples do not wait for their last signals to arrive.
    const std::map<std::string, std::string> flags{
        {"nominal", ""},
        {"hostile", "--set schedule=hostile"},
        {"lossy",
         "--set 'faults=[{link: [host1, switch0], loss: 1, after: {host: 0, sent: 4KB}, for: 3us}]'"}};
    const Outcome outcome = launch(
        2, with_nccl() + " " + variables,
        fmt::format("-n {} {}", ranks, in_tree("VERBATIM_NCCL", "docs/examples/06_device_api/" + example)),
        flags.at(GetParam()));
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_THAT(outcome.out, AllOf(HasSubstr("PASSED"), Not(HasSubstr("FAILED"))));
    EXPECT_THAT(outcome.result["findings"], IsEmpty());
    return outcome;
  }
};

TEST_P(LongNcclDeviceApi, ExamplesPass) {
  // Loads and stores stay inside a host, where no link loses them.
  if (GetParam() != "lossy") {
    EXPECT_GT(expect_pass("01_allreduce_lsa/c/allreduce_lsa", 2, "").metric("nvlink_hops"), 0);
  }
  // The backends are the proxy and GDAKI.
  for (const char* backend : {"NCCL_GIN_TYPE=2", "NCCL_GIN_TYPE=3"}) {
    for (const char* example : {"02_alltoall_gin/c/alltoall_gin", "03_alltoall_hybrid/c/alltoall_hybrid"})
      EXPECT_EQ(expect_pass(example, 4, backend).metric("drops") > 0, GetParam() == "lossy");
  }
}
INSTANTIATE_TEST_SUITE_P(, LongNcclDeviceApi, ::testing::Values("nominal", "hostile", "lossy"),
                         [](const auto& test) { return test.param; });

// The program, and who rings the doorbell.
class LongNvshmem : public GpuLibrary,
                    public ::testing::WithParamInterface<std::tuple<std::string, std::string>> {};

TEST_P(LongNvshmem, PassesOverIbgdaOnEachGpusOwnNic) {
  REQUIRE_TREE("VERBATIM_NVSHMEM");
  const auto& [name, doorbell] = GetParam();
  // All but the barrier take two ranks.
  const bool on_all = name == "barrier_latency";
  const Outcome outcome =
      launch(2,
             fmt::format("LD_LIBRARY_PATH={} NVSHMEM_IB_ENABLE_IBGDA=1 NVSHMEM_IBGDA_NIC_HANDLER={} "
                         "NVSHMEMTEST_USE_MPI_LAUNCHER=1 NVSHMEM_DEBUG=INFO",
                         in_tree("VERBATIM_NVSHMEM", "build/src/lib"), doorbell),
             fmt::format("--map-by ppr:{}:node {} -e 64K -f 16 -n 2 -w 1", on_all ? 2 : 1,
                         in_tree("VERBATIM_NVSHMEM", std::string("build/perftest/device/") +
                                                         (on_all ? "coll/" : "pt-to-pt/") + name)));
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_GT(outcome.metric("wqes"), 0);
  for (int rank = 0; rank < (on_all ? 4 : 2); ++rank)
    EXPECT_THAT(outcome.out + outcome.err,
                HasSubstr(fmt::format("[{}] IBGDA: device used mlx5_{}", rank, on_all ? rank % 2 : 0)));
  EXPECT_LE(outcome.result["findings"].size(), 1U);
  for (const nlohmann::json& finding : outcome.result["findings"])
    EXPECT_THAT(finding.dump(), HasSubstr("NVSHMEM_IB_ENABLE_RELAXED_ORDERING"));
}
INSTANTIATE_TEST_SUITE_P(
    , LongNvshmem,
    ::testing::Combine(::testing::Values("shmem_put_bw", "shmem_get_bw", "shmem_atomic_bw",
                                         "shmem_put_signal_ping_pong_latency",
                                         "shmem_signal_ping_pong_latency", "barrier_latency"),
                       ::testing::Values("gpu", "cpu_host_memory")),
    [](const auto& test) { return std::get<0>(test.param) + "_" + std::get<1>(test.param); });

}  // namespace
}  // namespace verbatim::test
