// conda-forge's current UCX with its CUDA modules, and the MPI libraries that run over it.
#include <fmt/core.h>

#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

class CurrentUcx : public StockTest {
 protected:
  void SetUp() override {
    REQUIRE_CUDA();
    REQUIRE_IN_BUILD("openmpi/bin/ucx_info");
    const auto runtime_of = [&](const std::string& library) {
      return shell("readelf -d '" + build_path(library) + "' | grep -o 'libcudart.so.[0-9]*'").out;
    };
    const std::string needed = runtime_of("openmpi/lib/ucx/libucx_perftest_cuda.so");
    if (needed != runtime_of("lib/verbatim/libverbatim-cudart.so"))
      GTEST_SKIP() << "this UCX is for " << needed;
  }
  static std::string tool(const std::string& name) { return "'" + build_path("openmpi/bin/" + name) + "'"; }

  // The server is on GPU 0 of host 0.
  Outcome perftest(const std::string& transports, const std::string& client, const std::string& test) const {
    write("pair.sh", "export UCX_TLS=" + transports + "\nport=" + std::to_string(free_port()) + "\n" +
                         tool("ucx_perftest") + R"sh( -p $port & server=$!
until grep -qs ":$(printf %04X $port) 0*:0000 0A" /proc/net/tcp; do kill -0 $server; sleep 0.01; done
)sh" + client + " " + tool("ucx_perftest") +
                         " -p $port host0 -n 10 -w 1 " + test + "\nwait $server\n");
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
  // UCX says `access` of no NIC for GPU memory.
  EXPECT_EQ(memory_types("mlx5_0", ""), "memory types: host (access,reg,cache), cuda (reg,cache)");
  EXPECT_EQ(memory_types("mlx5_0", "--set host.gpu_memory=false"), "memory types: host (access,reg,cache)");
}

// UCX registers 65,552 bytes of such a buffer, which works only because whole GPU pages are pinned.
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
  std::string folder;  // under the build's; Debian's has none
};

class DefaultMpi : public StockTest, public ::testing::WithParamInterface<MpiLibrary> {};

TEST_P(DefaultMpi, SeesSeparateNodesAndReduces) {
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
  // Debian turns UCX off, and so goes over TCP.
  const Outcome outcome = exec("env OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 " + command,
                               "--set host.gpus=2 --set host.nics=2 --allow-idle --timeout 100s");
  ASSERT_EQ(outcome.status, 0) << outcome;
  for (int rank = 0; rank < 4; ++rank)
    EXPECT_THAT(outcome.out, HasSubstr(fmt::format("rank {} of 4: 0 wrong, as number {} on host{}", rank,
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
