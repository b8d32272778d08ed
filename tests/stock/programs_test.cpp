// Runs rdma-core's example programs, perftest, UCX and Open MPI, unmodified from their packages. Emulated
// host 0 has the address 198.18.0.1, and host 1 has 198.18.0.2. CM is the RDMA connection manager.
#include <regex>
#include <thread>

#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

// The parameter says whose build of rdma-core is used.
class Examples : public StockTest, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "debian") return;
    REQUIRE_IN_BUILD("rdma-core/bin/rping");
    // The user "nobody" may be unable to read the build folder, so the programs are copied, with the
    // libraries that they find by a relative path. libibverbs looks for its provider in the folder where it
    // was installed and then in its own folder, so a link to the provider goes there.
    ASSERT_EQ(shell("mkdir rdma && cp -a '" + build_path("rdma-core/bin") +
                    "' rdma && mkdir rdma/lib && cp -a '" + build_path("rdma-core/lib") +
                    "'/lib{ibverbs,rdmacm,mlx5,nl-,gcc_s}* rdma/lib && cd rdma/lib && ln -s "
                    "libibverbs/libmlx5-rdmav*.so .")
                  .status,
              0);
    prefix_ = "env RDMAV_DRIVERS=mlx5 rdma/bin/";
  }
  // Runs the same command as server and as client, with different further arguments.
  Outcome run_example(const std::string& command, const std::string& server, const std::string& client,
                      const std::string& flags = "") const {
    return run_server_and_client(prefix_ + command + " " + server, prefix_ + command + " " + client, flags);
  }
  std::string prefix_;
};

TEST_P(Examples, AllPingpongsPass) {
  for (const std::string kind : {"rc", "uc", "ud", "srq", "xsrq"}) {
    const Outcome outcome = run_example("ibv_" + kind + "_pingpong -g 3 -n 100 -p $port", "", "198.18.0.1");
    EXPECT_EQ(outcome.status, 0) << kind << outcome;
    EXPECT_GE(outcome.metric("wqes"), 200) << kind;
  }
}

TEST_P(Examples, TheCmProgramsConnectByAddress) {
  for (const std::string& fabric_flags : {std::string(), kInfiniBand}) {
    const Outcome rping = run_example("rping -V -v -C 10", "-s", "-c -a 198.18.0.1", fabric_flags);
    EXPECT_EQ(rping.status, 0) << rping;
    EXPECT_THAT(rping.out, HasSubstr("ping data: rdma-ping-9"));
    for (const std::string name : {"ucmatose -c 4", "udaddy"}) {
      const Outcome outcome = run_example(name, "", "-s 198.18.0.1", fabric_flags);
      EXPECT_EQ(outcome.status, 0) << name << outcome;
      EXPECT_THAT(outcome.out, HasSubstr("data transfers complete"));
    }
  }
}

TEST_P(Examples, AsyncwatchSeesThePortGoDownAndComeBack) {
  write("watch.sh", prefix_ + R"sh(ibv_asyncwatch >events.txt & watcher=$!
until [ -s events.txt ]; do sleep 0.01; done
)sh" + program("failover") +
                        R"sh( careful
until [ $(wc -l <events.txt) = 5 ]; do sleep 0.01; done
kill $watcher
cat events.txt
)sh");
  const Outcome outcome = exec(
      "sh watch.sh",
      "--timeout 60s --set 'faults=[{at: 50us, link_down: [host0, switch0], for: 2ms, moves_gids: true}]'");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, ::testing::ContainsRegex("PORT_ERR.*GID_CHANGE.*PORT_ACTIVE.*GID_CHANGE"));
}
INSTANTIATE_TEST_SUITE_P(, Examples, ::testing::Values("debian", "conda_forge"),
                         [](const auto& test) { return test.param; });

using Cm = StockTest;

TEST_F(Cm, ConnectsOverIpv6AndOverTheLoopback) {
  for (const std::string address : {"fe80::56:42ff:fe12:1%enp139s0np0", "127.0.0.1"}) {
    const Outcome outcome = run_server_and_client("rping -s -V -C 3 -a ::", "rping -c -V -C 3 -a " + address);
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_GT(outcome.metric("data_packet_hops"), 0);
  }
}

TEST_F(Cm, AFailedConnectionGivesTheRightError) {
  // The topology file is in the format of the HPCC simulator. It joins hosts 0 and 1 to a switch, which is
  // node 2. The last number of a link is its probability of loss.
  write("cut.yaml", "fabric: {topology: {file: lossy.txt}}\n");
  write("lossy.txt", "3 1 2\n2\n0 2 100Gbps 1us 0\n1 2 100Gbps 1us 1\n");
  // Reject reason 8 is "invalid service ID", which means that nobody listens. -110 is -ETIMEDOUT.
  EXPECT_THAT(exec("rping -c -a 198.18.0.2").err, HasSubstr("RDMA_CM_EVENT_REJECTED, error 8"));
  EXPECT_THAT(exec("rping -c -a 198.18.0.9").err, HasSubstr("RDMA_CM_EVENT_ADDR_ERROR"));
  EXPECT_THAT(exec("rping -c -a 198.18.0.2", "--scenario cut.yaml --clock simulated").err,
              HasSubstr("RDMA_CM_EVENT_UNREACHABLE, error -110"));
  EXPECT_THAT(exec("rping -s -a 198.18.0.2").err, HasSubstr("Cannot assign requested address"));
  EXPECT_THAT(run_server_and_client("rping -s", "env VERBATIM_HOST=0 rping -s").err,
              HasSubstr("Address already in use"));
}

// The ping-pong busy-polls, so the run stops being reproducible, and the simulated clock no longer waits for
// the programs' threads. The CM server starts only when its client is already waiting for the reply. At that
// point each client thread is waiting for a CM event (system call 45), on a semaphore (202), or reading a
// completion channel (0).
TEST_F(Cm, AConnectionRequestWaitsForALateServerWhenTheClockRunsFreely) {
  write("late.sh", R"sh(ibv_rc_pingpong -g 3 -p $1 127.0.0.1
rping -c -C 1 -a 198.18.0.2 & client=$!
while grep -Eqsv '^(45 .* 0x1 0x2|202|0 \S+ \S+ 0x8) ' /proc/$client/task/*/syscall; do :; done
rping -s -C 1 &
wait $client)sh");
  const Outcome outcome = run_server_and_client("ibv_rc_pingpong -g 3 -p $port", "sh -e late.sh $port");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.result["reproducible"], false);
}

TEST_F(Cm, SurvivesLostMessages) {
  write("lossy.yaml", "fabric: {topology: {file: lossy.txt}}\nexpect: [drops > 0]\n");
  write("lossy.txt", "3 1 2\n2\n0 2 100Gbps 1us 0\n1 2 100Gbps 1us 0.15\n");
  write("many.sh",
        "ucmatose -c 20 -C 0 & sleep 1; VERBATIM_HOST=1 ucmatose -c 20 -C 0 -s 198.18.0.1 && wait $!");
  const Outcome outcome = exec("sh many.sh", "--scenario lossy.yaml --clock simulated --timeout 60s");
  EXPECT_EQ(outcome.status, 0) << outcome;
}

// The outer job's server listens while the inner job runs. The inner job must neither connect to that server
// nor find its port in use.
TEST_F(Cm, TwoJobsAreIsolatedFromEachOther) {
  write("outer.sh",
        "rping -s -C 1 & sleep 0.5\nenv -u LD_PRELOAD verbatim exec --clock simulated -- sh inner.sh && "
        "VERBATIM_HOST=1 rping -c -C 1 -a 198.18.0.1");
  write("inner.sh", "rping -s -C 2 & sleep 1; VERBATIM_HOST=1 rping -c -v -C 2 -a 198.18.0.1");
  const Outcome outcome = exec("sh outer.sh", "--timeout 60s");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("rdma-ping-1"));
}

class PerftestVerb : public Perftest, public ::testing::WithParamInterface<std::string> {};

TEST_P(PerftestVerb, RunsWithEveryOptionThatPerftestOffers) {
  const std::string& name = GetParam();
  // -R connects through the CM, -c picks the transport, -q sets the number of QPs, and -e waits for events.
  std::vector<std::string> options{"", "-R", "-c DC"};
  if (name.ends_with("bw")) options.emplace_back("-q 8");
  if (!name.starts_with("write")) options.emplace_back("-e");
  if (name.starts_with("write") || name.starts_with("send")) options.emplace_back("-c UC");
  if (name.starts_with("send")) options.emplace_back("-c UD");
  const std::string command = "ib_" + name + " -n 200 ";
  for (const std::string& option : options)
    EXPECT_EQ(run_perftest(command + option)[kIterationsColumn], option == "-q 8" ? 1600 : 200) << option;
  EXPECT_EQ(run_perftest("ib_" + name + " -n 200 -c DC", kInfiniBand)[kIterationsColumn], 200);
}
INSTANTIATE_TEST_SUITE_P(, PerftestVerb,
                         ::testing::Values("write_bw", "write_lat", "read_bw", "read_lat", "send_bw",
                                           "send_lat", "atomic_bw", "atomic_lat"),
                         [](const auto& test) { return test.param; });

// A message of 64 KiB takes 16 packets, each with 82 bytes of overhead, and one RETH of 16 bytes.
TEST_F(Perftest, SimulatedBandwidthMatchesTheLinkRate) {
  const double expected = 400.0 * 65536 / (65536 + 16 * 82 + 16);
  EXPECT_NEAR(run_perftest("ib_write_bw --report_gbits", "--clock simulated")[kAverageBandwidthColumn],
              expected, 0.0025 * expected);
}

// Under `--clock simulated`, a post costs 200 ns of simulated time. perftest reads the clock up to twice for
// each post, at 20 ns a reading. The rate is in millions of messages a second.
TEST_F(Perftest, SimulatedMessageRateIsLimitedByTheCostOfPosting) {
  const double rate = run_perftest("ib_write_bw -s 8", "--clock simulated")[kMessageRateColumn];
  EXPECT_THAT(rate, AllOf(::testing::Ge(1 / 0.240 * 0.99), ::testing::Le(1 / 0.200)));
}

// ib_write_lat spins on its buffer, which the simulator cannot see. Ideal NICs add no delay of their own.
TEST_F(Perftest, SimulatedLatencyMatchesThePathDelay) {
  constexpr double kCableUs = 0.5;
  constexpr double kSwitchUs = 0.4;
  constexpr double kFrameUs = (82 + 16 + 4) * 8 / 400e3;  // overhead, RETH and padded payload, at 400 Gb/s
  const double expected = 2 * kCableUs + kSwitchUs + 2 * kFrameUs;
  EXPECT_NEAR(
      run_perftest("ib_write_lat -n 50", "--clock simulated --set nic.profile=ideal")[kTypicalLatencyColumn],
      expected, 0.03);
}

class ClockCase : public CommandTest, public ::testing::WithParamInterface<std::string> {};

TEST_P(ClockCase, Passes) {
  const Outcome outcome =
      exec(program("clock_cases") + " " + GetParam(), "--clock simulated --allow-idle --timeout 60s");
  EXPECT_EQ(outcome.status, 0) << outcome;
}
INSTANTIATE_TEST_SUITE_P(, ClockCase,
                         ::testing::Values("clocks_agree", "tsc_works_with_signals_and_children",
                                           "timed_wait_reaches_its_deadline"),
                         [](const auto& test) { return test.param; });

class Ucx : public StockTest, public ::testing::WithParamInterface<std::string> {};

// Relaxed ordering is forced on, because it is the default only on some CPUs. UCX's atomics then need an
// indirect key.
TEST_P(Ucx, TheTransportIsListedAndRuns) {
  EXPECT_THAT(exec("ucx_info -d").out,
              HasSubstr("Transport: " + GetParam() + "\n#         Device: mlx5_0:1"));
  std::vector<std::string> tests{"-t am_lat", "-t am_bw -D bcopy -s 2000"};
  if (GetParam() != "ud_mlx5")
    tests.insert(tests.end(), {"-t put_bw -D zcopy -s 100000", "-t get -D zcopy -s 10000", "-t fadd"});
  for (const std::string& test : tests) {
    const std::string command =
        "UCX_IB_PCI_RELAXED_ORDERING=on ucx_perftest -p $port -d mlx5_0:1 -n 100 -w 10 -x " + GetParam() +
        " " + test;
    const bool uses_infiniband = test == tests[1];
    const Outcome outcome =
        run_server_and_client(command, command + " 127.0.0.1", uses_infiniband ? kInfiniBand : "");
    EXPECT_EQ(outcome.status, 0) << test << outcome;
    EXPECT_THAT(outcome.out, AllOf(HasSubstr("Final:"), Not(HasSubstr("ERROR"))));
    EXPECT_GE(outcome.metric("wqes"), 100) << test;
  }
}
INSTANTIATE_TEST_SUITE_P(, Ucx, ::testing::Values("rc_verbs", "rc_mlx5", "dc_mlx5", "ud_mlx5"),
                         [](const auto& test) { return test.param; });

using Mpi = StockTest;

TEST_F(Mpi, EightRanksGetTheRightSums) {
  const Outcome outcome = exec(
      "mpirun --allow-run-as-root --oversubscribe -n 8 --mca oob_tcp_if_include lo --mca btl self --mca pml "
      "ucx -x UCX_TLS=rc_x,self " +
          program("all_reduce"),
      "--hosts 8 --timeout 100s");
  EXPECT_EQ(outcome.status, 0) << outcome;
  for (int rank = 0; rank < 8; ++rank)
    EXPECT_THAT(outcome.out, HasSubstr("rank " + std::to_string(rank) + " of 8: 0 wrong"));
  EXPECT_GT(outcome.metric("wqes"), 0);
  EXPECT_GT(outcome.metric("data_packet_hops"), 8 * 1'000'000 / 4096);
}

using LongStock = StockTest;

TEST_F(LongStock, TwoHundredRunsPassOnABusyMachine) {
  std::vector<std::jthread> busy_threads(std::thread::hardware_concurrency());
  for (std::jthread& thread : busy_threads) {
    thread = std::jthread([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
      }
    });
  }
  for (int run = 0; run < 200; ++run) {
    const Outcome pingpong = run_server_and_client("ibv_rc_pingpong -c -g 3 -p $port",
                                                   "ibv_rc_pingpong -c -g 3 -p $port 127.0.0.1");
    ASSERT_EQ(pingpong.status, 0) << run << pingpong;
    ASSERT_THAT(pingpong.out, Not(HasSubstr("invalid data")));
    const Outcome rping = run_server_and_client("rping -s -V -C 10", "rping -c -V -C 10 -a 198.18.0.1");
    ASSERT_EQ(rping.status, 0) << run << rping;
  }
}

}  // namespace
}  // namespace verbatim::test
