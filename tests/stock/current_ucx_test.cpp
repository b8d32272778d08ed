// Runs conda-forge's current UCX with its CUDA modules, and MPI libraries with their default settings.
#include <fmt/core.h>

#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

class CurrentUcx : public StockTest {
 protected:
  void SetUp() override {
    REQUIRE_CUDA();
    REQUIRE_IN_BUILD("openmpi/bin/ucx_info");
    const auto cuda_runtime_of = [&](const std::string& library) {
      return shell("readelf -d '" + build_path(library) + "' | grep -o 'libcudart.so.[0-9]*'").out;
    };
    const std::string needed = cuda_runtime_of("openmpi/lib/ucx/libucx_perftest_cuda.so");
    if (needed != cuda_runtime_of("lib/verbatim/libverbatim-cudart.so"))
      GTEST_SKIP() << "this UCX needs another CUDA runtime: " << needed;
  }
  static std::string tool(const std::string& name) { return "'" + build_path("openmpi/bin/" + name) + "'"; }

  // Runs ucx_perftest with its server on GPU 0 of host 0. `client_variables` are set for the client only.
  Outcome perftest(const std::string& transports, const std::string& client_variables,
                   const std::string& test) const {
    // State 0A in /proc/net/tcp is LISTEN.
    write("pair.sh", fmt::format(R"sh(export UCX_TLS={transports}
port={port}
{perftest} -p $port & server=$!
until grep -qs ":$(printf %04X $port) 0*:0000 0A" /proc/net/tcp; do kill -0 $server; sleep 0.01; done
{client_variables} {perftest} -p $port host0 -n 10 -w 1 {test}
wait $server
)sh",
                                 fmt::arg("transports", transports), fmt::arg("port", find_free_port()),
                                 fmt::arg("perftest", tool("ucx_perftest")),
                                 fmt::arg("client_variables", client_variables), fmt::arg("test", test)));
    const Outcome outcome = exec("sh -e pair.sh", "--set host.gpus=2 --timeout 100s");
    EXPECT_EQ(outcome.status, 0) << test << outcome;
    EXPECT_THAT(outcome.out, AllOf(HasSubstr("Final:"), Not(HasSubstr("ERROR")), Not(HasSubstr("WARN"))));
    EXPECT_THAT(outcome.result["findings"], ::testing::IsEmpty());
    return outcome;
  }
  static double bytes_sent(const Outcome& outcome) {
    double bytes = 0;
    for (const nlohmann::json& flow : outcome.result["flows"]) bytes += flow["bytes"].get<double>();
    return bytes;
  }
};

TEST_F(CurrentUcx, TheNicRegistersGpuMemoryOnlyWithGpuDirect) {
  const auto memory_types = [&](const std::string& domain, const std::string& flags) {
    const Outcome outcome = exec(tool("ucx_info") + " -d", flags);
    EXPECT_THAT(outcome.out + outcome.err, Not(HasSubstr("ERROR")));
    const std::size_t start =
        outcome.out.find("memory types: ", outcome.out.find("Memory domain: " + domain));
    return start != std::string::npos ? outcome.out.substr(start, outcome.out.find('\n', start) - start) : "";
  };
  EXPECT_EQ(memory_types("cuda_ipc", ""), "memory types: cuda (access,reg,cache)");
  // UCX never lists `access` for GPU memory on a NIC.
  EXPECT_EQ(memory_types("mlx5_0", ""), "memory types: host (access,reg,cache), cuda (reg,cache)");
  EXPECT_EQ(memory_types("mlx5_0", "--set host.gpu_memory=false"), "memory types: host (access,reg,cache)");
}

// For a message of 65,544 bytes, UCX registers 65,552. In GPU memory that works only because a registration
// pins whole pages.
TEST_F(CurrentUcx, PerftestMovesHostAndGpuMemoryBetweenHosts) {
  for (const std::string transport : {"rc", "dc"}) {
    for (const std::string memory : {"host", "cuda"}) {
      const Outcome outcome =
          perftest(transport + ",cuda_copy", "VERBATIM_HOST=1", "-t tag_bw -s 65544 -m " + memory);
      EXPECT_GE(bytes_sent(outcome), 10 * 65'544) << transport << " " << memory;
    }
  }
}

TEST_F(CurrentUcx, PerftestMovesGpuMemoryOverNvlinkInsideAHost) {
  const Outcome outcome = perftest("cuda_ipc,cuda_copy,rc", "", "-t tag_bw -s 1000000 -m cuda");
  EXPECT_GT(outcome.metric("nvlink_hops"), 0);
  EXPECT_LT(bytes_sent(outcome), 1'000'000);
}

struct MpiLibrary {
  std::string name;
  std::string folder;  // inside the build folder; empty for Debian's package
};

class DefaultMpi : public StockTest, public ::testing::WithParamInterface<MpiLibrary> {};

TEST_P(DefaultMpi, SeesSeparateNodesAndComputesCorrectSums) {
  std::string command = "mpirun -n 4 " + program("all_reduce");
  const bool from_conda = !GetParam().folder.empty();
  if (from_conda) {
    REQUIRE_IN_BUILD(GetParam().folder + "/bin/mpiexec");
    const Outcome built =
        shell("p='" + build_path(GetParam().folder) + "'; g++ '" +
              source_path("tests/programs/verbs/all_reduce.cpp") +
              R"(' -I"$p/include" -L"$p/lib" -lmpi -Wl,-rpath,"$p/lib",--allow-shlib-undefined -o app)");
    ASSERT_EQ(built.status, 0) << built;
    command = "'" + build_path(GetParam().folder + "/bin/mpiexec") + "' -n 4 ./app";
  }
  // Debian's Open MPI has UCX turned off and uses TCP, so the NICs may stay idle.
  const Outcome outcome = exec("env OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 " + command,
                               "--set host.gpus=2 --set host.nics=2 --allow-idle --timeout 100s");
  ASSERT_EQ(outcome.status, 0) << outcome;
  for (int rank = 0; rank < 4; ++rank)
    EXPECT_THAT(outcome.out, HasSubstr(fmt::format("rank {} of 4: 0 wrong, local rank {} on host{}", rank,
                                                   rank % 2, rank / 2)));
  if (from_conda) {
    EXPECT_GT(outcome.metric("data_packet_hops"), 1'000'000 / 4096);
  }
}
INSTANTIATE_TEST_SUITE_P(, DefaultMpi,
                         ::testing::Values(MpiLibrary{"open_mpi_4", ""}, MpiLibrary{"open_mpi_5", "openmpi"},
                                           MpiLibrary{"mpich", "mpich"}),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace verbatim::test
