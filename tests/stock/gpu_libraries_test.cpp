// Runs unmodified NCCL and NVSHMEM. They take long to build, so environment variables must name trees that
// are already built. See docs/gpu-libraries.md.
#include <fmt/core.h>

#include <regex>

#include "tests/support/stock.hpp"

#define REQUIRE_TREE(variable) \
  if (std::getenv(variable) == nullptr) GTEST_SKIP() << variable " does not name a built tree"

namespace verbatim::test {
namespace {

using ::testing::IsEmpty;

// Returns a quoted path inside the tree that the environment variable names.
std::string in_tree(const char* variable, const std::string& path) {
  const char* const tree = std::getenv(variable);
  return fmt::format("'{}/{}'", tree != nullptr ? tree : "", path);
}

class GpuLibrary : public StockTest {
 protected:
  // Runs mpirun on two hosts, each with `gpus` GPUs and as many NICs.
  Outcome launch(int gpus, const std::string& variables, const std::string& arguments,
                 const std::string& flags = "") const {
    return exec(fmt::format("env {} mpirun --allow-run-as-root {}", variables, arguments),
                fmt::format("--timeout 10min --set host.gpus={0} --set host.nics={0} {1}", gpus, flags));
  }
  static std::string with_nccl() { return "LD_LIBRARY_PATH=" + in_tree("VERBATIM_NCCL", "build/lib"); }
};

struct Collective {
  std::string name;
  int gpus;  // in each host
  std::string fabric;
  bool in_graphs = false;
};

class LongNccl : public GpuLibrary, public ::testing::WithParamInterface<Collective> {};

TEST_P(LongNccl, ComputesCorrectValuesAndUsesEachGpusOwnNic) {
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

  // Each log line gives the GPU and the NIC. If the GPU sends through a neighbor's NIC, the neighbor's rank
  // follows in parentheses.
  std::istringstream log(shell("grep -h 'via NET' log.*").out);
  const std::regex connection(R"(\S+ \[(\d)\] .* via NET/IB/(\d)(?:\((\d+)\))?/GDRDMA.*)");
  int connections = 0;
  for (std::string line; std::getline(log, line); ++connections) {
    std::smatch match;
    ASSERT_TRUE(std::regex_match(line, match, connection)) << line;
    const int nic = std::stoi(match[2]);
    const int sending_gpu = std::stoi(match[3].matched ? match[3] : match[1]);
    EXPECT_EQ(nic, sending_gpu % gpus) << line;
  }
  EXPECT_GT(connections, 0);
}

std::vector<Collective> collectives() {
  std::vector<Collective> all{{.name = "all_reduce", .gpus = 1, .fabric = "roce", .in_graphs = true},
                              {.name = "alltoall", .gpus = 4, .fabric = "roce", .in_graphs = true}};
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

// The parameter says what the examples must survive, and is a key of `flags` below.
class LongNcclDeviceApi : public GpuLibrary, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override { REQUIRE_TREE("VERBATIM_NCCL"); }
  Outcome expect_pass(const std::string& example, int ranks, const std::string& variables) const {
    // A hostile schedule adds random delays. In the lossy case the link drops packets only early in the run,
    // since the examples do not wait for their last signals to arrive.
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
  // This example uses only loads and stores within a host, which the lossy link does not affect.
  if (GetParam() != "lossy") {
    EXPECT_GT(expect_pass("01_allreduce_lsa/c/allreduce_lsa", 2, "").metric("nvlink_hops"), 0);
  }
  // GIN is NCCL's GPU-initiated networking. With type 2 a CPU proxy posts the WQEs, and with type 3 the
  // kernels do.
  for (const char* backend : {"NCCL_GIN_TYPE=2", "NCCL_GIN_TYPE=3"}) {
    for (const char* example : {"02_alltoall_gin/c/alltoall_gin", "03_alltoall_hybrid/c/alltoall_hybrid"}) {
      const bool had_drops = expect_pass(example, /*ranks=*/4, backend).metric("drops") > 0;
      EXPECT_EQ(had_drops, GetParam() == "lossy");
    }
  }
}
INSTANTIATE_TEST_SUITE_P(, LongNcclDeviceApi, ::testing::Values("nominal", "hostile", "lossy"),
                         [](const auto& test) { return test.param; });

// The parameters are one of NVSHMEM's perftest programs, and who rings the doorbell.
class LongNvshmem : public GpuLibrary,
                    public ::testing::WithParamInterface<std::tuple<std::string, std::string>> {};

TEST_P(LongNvshmem, PassesOverIbgdaOnEachGpusOwnNic) {
  REQUIRE_TREE("VERBATIM_NVSHMEM");
  const auto& [name, doorbell] = GetParam();
  // The barrier test runs on all four GPUs. The others run on one GPU of each host.
  const bool is_collective = name == "barrier_latency";
  const int ranks_per_host = is_collective ? 2 : 1;
  const std::string folder =
      is_collective ? "build/perftest/device/coll/" : "build/perftest/device/pt-to-pt/";
  const std::string variables = fmt::format(
      "LD_LIBRARY_PATH={} NVSHMEM_IB_ENABLE_IBGDA=1 NVSHMEM_IBGDA_NIC_HANDLER={} "
      "NVSHMEMTEST_USE_MPI_LAUNCHER=1 NVSHMEM_DEBUG=INFO",
      in_tree("VERBATIM_NVSHMEM", "build/src/lib"), doorbell);
  const std::string arguments = fmt::format("--map-by ppr:{}:node {} -e 64K -f 16 -n 2 -w 1", ranks_per_host,
                                            in_tree("VERBATIM_NVSHMEM", folder + name));
  const Outcome outcome = launch(/*gpus=*/2, variables, arguments);
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_GT(outcome.metric("wqes"), 0);
  for (int rank = 0; rank < 2 * ranks_per_host; ++rank)
    EXPECT_THAT(outcome.out + outcome.err,
                HasSubstr(fmt::format("[{}] IBGDA: device used mlx5_{}", rank, rank % ranks_per_host)));
  // By default NVSHMEM registers its heap with relaxed ordering, which causes one warning.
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
