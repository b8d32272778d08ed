// Tests the emulated kernel driver end to end. Debian's unmodified verbs tools and libraries, and the cases
// in tests/programs, run against the emulated device.
#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

class Verbs : public StockTest {
 protected:
  // Runs a server and a client of ibv_KIND_pingpong. `options` go to both, and `flags` go to verbatim.
  Outcome run_pingpong(const std::string& options, const std::string& kind = "rc",
                       const std::string& flags = "") const {
    const std::string program = "ibv_" + kind + "_pingpong -p $port " + options;
    return run_server_and_client(program, program + " 127.0.0.1", flags);
  }
};

TEST_F(Verbs, DevinfoShowsAConnectXWithItsGidTable) {
  const Outcome outcome = shell(unprivileged_verbatim() + " exec -- env VERBATIM_HOST=1 ibv_devinfo -v");
  ASSERT_EQ(outcome.status, 0) << outcome;
  for (const char* text : {"hca_id:\tmlx5_0", "vendor_part_id:\t+4129", "PORT_ACTIVE", "active_mtu:\t+4096",
                           "link_layer:\t+Ethernet", "GID\\[  0\\]:\t+fe80:[0-9a-f:]+, RoCE v1",
                           "GID\\[  1\\]:\t+fe80:[0-9a-f:]+, RoCE v2", "GID\\[  2\\]:[^\n]+RoCE v1",
                           "GID\\[  3\\]:\t+::ffff:198.18.0.2, RoCE v2"}) {
    EXPECT_THAT(outcome.out, ::testing::ContainsRegex(text));
  }
}

TEST_F(Verbs, PingpongOnRocePassesWithAGid) {
  for (const std::string gid : {"3", "0"}) {
    const Outcome outcome = run_pingpong("-c -n 200 -g " + gid);
    ASSERT_EQ(outcome.status, 0) << outcome;
    EXPECT_THAT(outcome.out, AllOf(HasSubstr("200 iters"), Not(HasSubstr("invalid data"))));
    // Each side sends 200 messages. By default they have 4096 bytes and the MTU is 1024, and each packet
    // crosses two links.
    constexpr int kSends = 2 * 200;
    constexpr int kPacketsPerSend = 4;
    constexpr int kHopsPerPacket = 2;
    EXPECT_EQ(outcome.metric("wqes"), kSends);
    EXPECT_EQ(outcome.metric("data_packet_hops"), kSends * kPacketsPerSend * kHopsPerPacket);
    // The programs wait by polling their CQs, which makes a run depend on wall time.
    EXPECT_EQ(outcome.result["reproducible"], false);
  }
}

TEST_F(Verbs, EveryKindOfPingpongPassesByPollingAndByEvents) {
  for (const std::string kind : {"rc", "uc", "ud", "srq"}) {
    for (const std::string flags : {"", " -e"}) {
      const Outcome outcome = run_pingpong("-c -n 64 -g 3" + flags, kind);
      ASSERT_EQ(outcome.status, 0) << kind << flags << outcome;
      EXPECT_THAT(outcome.out, AllOf(HasSubstr("64 iters"), Not(HasSubstr("invalid data"))));
      EXPECT_GE(outcome.metric("wqes"), 128);
    }
  }
}

TEST_F(Verbs, PingpongOnRoceFailsAtRtrWithoutAGid) {
  const Outcome outcome = run_pingpong("-c");
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("Failed to modify QP to RTR"));
}

TEST_F(Verbs, InfiniBandHasLidsAndNeedsNoGid) {
  EXPECT_THAT(exec("env VERBATIM_HOST=1 ibv_devinfo", kInfiniBand).out,
              AllOf(HasSubstr("port_lid:\t\t2"), HasSubstr("link_layer:\t\tInfiniBand")));
  for (const std::string kind : {"rc", "uc", "ud", "srq"}) {
    for (const std::string gid : {"", " -g 0"}) {
      const Outcome outcome = run_pingpong("-c -n 64" + gid, kind, kInfiniBand);
      ASSERT_EQ(outcome.status, 0) << kind << gid << outcome;
      EXPECT_THAT(outcome.out, AllOf(HasSubstr("64 iters"), Not(HasSubstr("invalid data"))));
    }
  }
}

TEST_F(Verbs, SysfsCountersMatchTheTraffic) {
  // The program makes 64 RDMA writes of 64 KiB each.
  constexpr int kWrites = 64;
  constexpr int kWriteBytes = 65536;
  constexpr int kPacketsPerWrite = 16;
  // These three sizes are what the counters of a ConnectX-5 showed.
  constexpr int kHeaderBytesPerPacket = 58;
  constexpr int kRethBytes = 16;
  constexpr int kAckBytes = 62;
  // port_xmit_data and port_rcv_data count in units of this size.
  constexpr int kBytesPerDataUnit = 4;
  write("count.sh", program("failover") + R"( careful
cd /sys/class/infiniband/mlx5_0/ports/1
grep . counters/port_xmit_data counters/port_xmit_packets counters/port_rcv_data counters/port_rcv_packets
VERBATIM_HOST=1 grep -H . /sys/class/infiniband/mlx5_0/ports/1/hw_counters/rx_write_requests
)");
  const Outcome outcome = exec("sh count.sh");
  const auto has_counter = [](const std::string& name, int value) {
    return HasSubstr(name + ":" + std::to_string(value) + "\n");
  };
  constexpr int kWireBytesPerWrite = kWriteBytes + kPacketsPerWrite * kHeaderBytesPerPacket + kRethBytes;
  EXPECT_THAT(outcome.out,
              AllOf(has_counter("port_xmit_packets", kWrites * kPacketsPerWrite),
                    has_counter("port_xmit_data", kWrites * kWireBytesPerWrite / kBytesPerDataUnit),
                    has_counter("port_rcv_packets", kWrites),
                    has_counter("port_rcv_data", kWrites * kAckBytes / kBytesPerDataUnit),
                    has_counter("rx_write_requests", kWrites)))
      << outcome;
}

TEST_F(Verbs, TheIpCommandShowsTheInterfaceThatSysfsNames) {
  const Outcome outcome =
      exec("env VERBATIM_HOST=1 sh -c 'ip -j addr show $(ls /sys/class/infiniband/mlx5_0/device/net)'");
  ASSERT_EQ(outcome.status, 0) << outcome;
  const nlohmann::json links = nlohmann::json::parse(outcome.out);
  ASSERT_EQ(links.size(), 1U);
  EXPECT_EQ(links[0]["addr_info"][0]["local"], "198.18.0.2");
  EXPECT_THAT(exec("ip -brief -4 address", "--allow-idle").out,
              AllOf(HasSubstr("198.18.0.1/15"), HasSubstr("127.0.0.1/8")));
}

// The sender is bound to the loopback address, so no datagram could leave this machine even if the test
// failed.
TEST_F(Verbs, DatagramsToAnEmulatedAddressStayOnTheLoopback) {
  write("udp.py", R"(
import socket
server, client = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
server.bind(("198.18.0.2", 0))
client.bind(("127.0.0.1", 0))
client.sendto(b"a", ("198.18.0.2", server.getsockname()[1]))
client.sendmsg([b"b"], [], 0, ("198.18.0.2", server.getsockname()[1]))
print(server.recv(1) + server.recv(1))
)");
  const Outcome outcome = exec("/usr/bin/python3 udp.py", "--allow-idle --timeout 30s");
  EXPECT_EQ(outcome.out, "b'ab'\n") << outcome;
}

TEST_F(Verbs, AHostReportsItsOwnMtu) {
  write("two.yaml", "fabric: {}\noverrides: [{hosts: [1], mtu: 1024}]\n");
  EXPECT_THAT(exec("env OMPI_COMM_WORLD_RANK=1 ibv_devinfo", "--scenario two.yaml").out,
              HasSubstr("active_mtu:\t\t1024"));
}

// Each of the next three suites runs the cases of one test program. The parameter is the name of a case.
class VerbsCase : public CommandTest, public ::testing::WithParamInterface<const char*> {};

TEST_P(VerbsCase, PassesReproducibly) {
  const Outcome outcome = exec(program("verbs_cases") + " " + GetParam());
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.result["reproducible"], true);
}
INSTANTIATE_TEST_SUITE_P(, VerbsCase,
                         ::testing::Values("operations", "error_and_recovery", "unmapped_memory", "refusals",
                                           "forked"),
                         [](const auto& test) { return test.param; });

class EventCase : public CommandTest, public ::testing::WithParamInterface<std::string> {};

TEST_P(EventCase, PassesReproducibly) {
  // The "port" case waits for its link to go down and come back.
  const std::string link_fault = "--set 'faults=[{at: 1ms, link_down: [host0, switch0], for: 1ms}]'";
  const Outcome outcome =
      exec(program("event_cases") + " " + GetParam(),
           "--timeout 60s --set rules.cq-overrun=warn " + (GetParam() == "port" ? link_fault : ""));
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.result["reproducible"], true);
}
INSTANTIATE_TEST_SUITE_P(, EventCase,
                         ::testing::Values("arming", "responder_errors", "overrun", "port", "shared_receives",
                                           "unreliable_connection", "datagrams"),
                         [](const auto& test) { return test.param; });

class ServiceCase : public CommandTest, public ::testing::WithParamInterface<std::string> {};

TEST_P(ServiceCase, PassesOnEveryKindOfFabric) {
  std::string scenario = "fabric: {topology: {kind: leaf_spine, leaves: 2, spines: 2, hosts_per_leaf: 2}}\n";
  if (GetParam() == "dynamic_connections")
    scenario += "faults: [{link: [host0, leaf0], loss: 0.1}]\nexpect: [retransmits > 0]\n";
  write("tree.yaml", scenario);
  std::string flags = "--scenario tree.yaml --timeout 60s";
  if (GetParam() == "multicast") flags += " --clock simulated";
  for (const std::string& fabric_flag : {std::string(), kInfiniBand, std::string("--set fabric.kind=voq ")}) {
    const Outcome outcome = exec(program("service_cases") + " " + GetParam(), fabric_flag + flags);
    EXPECT_EQ(outcome.status, 0) << fabric_flag << outcome;
  }
}
INSTANTIATE_TEST_SUITE_P(, ServiceCase,
                         ::testing::Values("multicast", "send_queue_error", "windows", "holes", "shared_xrc",
                                           "dynamic_connections", "peer_dies", "threads", "executes"),
                         [](const auto& test) { return test.param; });

// GCC 12's ThreadSanitizer fails under the address randomization of newer kernels, so `setarch -R` turns it
// off.
TEST_F(Verbs, ProgramsRunUnderSanitizersAndGdb) {
  for (const std::string& command :
       {program("service_cases_address"),
        "env ASAN_OPTIONS=detect_leaks=1 " + program("service_cases_address"),
        "setarch -R " + program("service_cases_thread"),
        "gdb -batch -nx -return-child-result -iex 'set debuginfod enabled off' -ex 'tbreak main' -ex run -ex "
        "'tbreak ibv_create_qp' -ex continue -ex delete -ex continue --args " +
            program("service_cases")}) {
    const Outcome outcome = exec(command + " threads", "--timeout 100s");
    EXPECT_EQ(outcome.status, 0) << command << outcome;
    EXPECT_THAT(outcome.out, HasSubstr("threads passed"));
  }
}

TEST_F(Verbs, AProcessWhoseMemoryCannotBeReadIsReportedWithARemedy) {
  const Outcome outcome = shell("cp " + program("service_cases") + " . && " + unprivileged_verbatim() +
                                " exec -- ./service_cases hides_its_memory");
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("kernel.yama.ptrace_scope"));
}

TEST_F(Verbs, ACqOverrunIsAFinding) {
  const Outcome outcome = exec(program("verbs_cases") + " overrun");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, HasSubstr("passed"));
  EXPECT_EQ(outcome.finding("cq-overrun")["rank"], 0);
}

}  // namespace
}  // namespace verbatim::test
