// Debian's own programs and libraries on the emulated device.
#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

class Verbs : public StockTest {
 protected:
  Outcome pingpong(const std::string& options, const std::string& kind = "rc",
                   const std::string& flags = "") const {
    const std::string program = "ibv_" + kind + "_pingpong -p $port " + options;
    return pair(program, program + " 127.0.0.1", flags);
  }
};

TEST_F(Verbs, DevinfoShowsAConnectXWithItsGidTable) {
  const Outcome outcome = shell(unprivileged() + " exec -- env VERBATIM_HOST=1 ibv_devinfo -v");
  ASSERT_EQ(outcome.status, 0) << outcome;
  for (const char* text : {"hca_id:\tmlx5_0", "vendor_part_id:\t+4129", "PORT_ACTIVE", "active_mtu:\t+4096",
                           "link_layer:\t+Ethernet", "GID\\[  0\\]:\t+fe80:[0-9a-f:]+, RoCE v1",
                           "GID\\[  1\\]:\t+fe80:[0-9a-f:]+, RoCE v2", "GID\\[  2\\]:[^\n]+RoCE v1",
                           "GID\\[  3\\]:\t+::ffff:198.18.0.2, RoCE v2"}) {
    EXPECT_THAT(outcome.out, ::testing::ContainsRegex(text));
  }
}

TEST_F(Verbs, PingpongPassesWithAGid) {
  for (const std::string gid : {"3", "0"}) {
    const Outcome outcome = pingpong("-c -n 200 -g " + gid);
    ASSERT_EQ(outcome.status, 0) << outcome;
    EXPECT_THAT(outcome.out, AllOf(HasSubstr("200 iters"), Not(HasSubstr("invalid data"))));
    EXPECT_EQ(outcome.metric("wqes"), 400);
    EXPECT_EQ(outcome.metric("data_packet_hops"), 400 * 4 * 2);
    EXPECT_EQ(outcome.result["reproducible"], false);
  }
}

TEST_F(Verbs, TheOtherPingpongsPassByPollingAndByEvents) {
  for (const std::string kind : {"rc", "uc", "ud", "srq"}) {
    for (const std::string flags : {"", " -e"}) {
      const Outcome outcome = pingpong("-c -n 64 -g 3" + flags, kind);
      ASSERT_EQ(outcome.status, 0) << kind << flags << outcome;
      EXPECT_THAT(outcome.out, AllOf(HasSubstr("64 iters"), Not(HasSubstr("invalid data"))));
      EXPECT_GE(outcome.metric("wqes"), 128);
    }
  }
}

TEST_F(Verbs, PingpongFailsAtRtrWithoutOne) {
  const Outcome outcome = pingpong("-c");
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("Failed to modify QP to RTR"));
}

TEST_F(Verbs, InfiniBandHasLidsAndNeedsNoGid) {
  EXPECT_THAT(exec("env VERBATIM_HOST=1 ibv_devinfo", kInfiniBand).out,
              AllOf(HasSubstr("port_lid:\t\t2"), HasSubstr("link_layer:\t\tInfiniBand")));
  for (const std::string kind : {"rc", "uc", "ud", "srq"}) {
    for (const std::string gid : {"", " -g 0"}) {
      const Outcome outcome = pingpong("-c -n 64" + gid, kind, kInfiniBand);
      ASSERT_EQ(outcome.status, 0) << kind << gid << outcome;
      EXPECT_THAT(outcome.out, AllOf(HasSubstr("64 iters"), Not(HasSubstr("invalid data"))));
    }
  }
}

// A ConnectX-5 was counted to send 58 bytes with each packet, 16 more with each write, and ACKs of 62.
TEST_F(Verbs, CountersFollowTheTraffic) {
  write("count.sh", program("failover") + R"( careful
cd /sys/class/infiniband/mlx5_0/ports/1
grep . counters/port_xmit_data counters/port_xmit_packets counters/port_rcv_data counters/port_rcv_packets
VERBATIM_HOST=1 grep -H . /sys/class/infiniband/mlx5_0/ports/1/hw_counters/rx_write_requests
)");
  const Outcome outcome = exec("sh count.sh");
  const auto line = [](const std::string& name, int value) {
    return HasSubstr(name + ":" + std::to_string(value) + "\n");
  };
  EXPECT_THAT(
      outcome.out,
      AllOf(line("port_xmit_packets", 64 * 16), line("port_xmit_data", 64 * (65536 + 16 * 58 + 16) / 4),
            line("port_rcv_packets", 64), line("port_rcv_data", 64 * 62 / 4), line("rx_write_requests", 64)))
      << outcome;
}

TEST_F(Verbs, IpKnowsTheInterfaceThatSysfsNames) {
  const Outcome outcome =
      exec("env VERBATIM_HOST=1 sh -c 'ip -j addr show $(ls /sys/class/infiniband/mlx5_0/device/net)'");
  ASSERT_EQ(outcome.status, 0) << outcome;
  const nlohmann::json links = nlohmann::json::parse(outcome.out);
  ASSERT_EQ(links.size(), 1U);
  EXPECT_EQ(links[0]["addr_info"][0]["local"], "198.18.0.2");
  EXPECT_THAT(exec("ip -brief -4 address", "--allow-idle").out,
              AllOf(HasSubstr("198.18.0.1/15"), HasSubstr("127.0.0.1/8")));
}

// The sender is bound to the loopback, so nothing could leave this machine in any case.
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

class VerbsCase : public CommandTest, public ::testing::WithParamInterface<const char*> {};

TEST_P(VerbsCase, Passes) {
  const Outcome outcome = exec(program("verbs_cases") + " " + GetParam());
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.result["reproducible"], true);
}
INSTANTIATE_TEST_SUITE_P(, VerbsCase,
                         ::testing::Values("operations", "error_and_recovery", "unmapped_memory", "refusals",
                                           "forked"),
                         [](const auto& test) { return test.param; });

class EventCase : public CommandTest, public ::testing::WithParamInterface<std::string> {};

TEST_P(EventCase, Passes) {
  const std::string fault = "--set 'faults=[{at: 1ms, link_down: [host0, switch0], for: 1ms}]'";
  const Outcome outcome =
      exec(program("event_cases") + " " + GetParam(),
           "--timeout 60s --set rules.cq-overrun=warn " + (GetParam() == "port" ? fault : ""));
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.result["reproducible"], true);
}
INSTANTIATE_TEST_SUITE_P(, EventCase,
                         ::testing::Values("arming", "responder_errors", "overrun", "port", "shared_receives",
                                           "unreliable_connection", "datagrams"),
                         [](const auto& test) { return test.param; });

class ServiceCase : public CommandTest, public ::testing::WithParamInterface<std::string> {};

TEST_P(ServiceCase, PassesOnBothLinkLayers) {
  write("tree.yaml",
        "fabric: {topology: {kind: leaf_spine, leaves: 2, spines: 2, hosts_per_leaf: 2}}\n" +
            std::string(GetParam() == "dynamic_connections"
                            ? "faults: [{link: [host0, leaf0], loss: 0.1}]\nexpect: [retransmits > 0]\n"
                            : ""));
  for (const std::string& layer : {std::string(), kInfiniBand, std::string("--set fabric.kind=voq ")}) {
    const Outcome outcome = exec(program("service_cases") + " " + GetParam(),
                                 layer + "--scenario tree.yaml --timeout 60s" +
                                     (GetParam() == "multicast" ? " --clock simulated" : ""));
    EXPECT_EQ(outcome.status, 0) << layer << outcome;
  }
}
INSTANTIATE_TEST_SUITE_P(, ServiceCase,
                         ::testing::Values("multicast", "send_queue_error", "windows", "holes", "shared_xrc",
                                           "dynamic_connections", "peer_dies", "threads", "executes"),
                         [](const auto& test) { return test.param; });

// GCC 12's ThreadSanitizer cannot live with the address randomization of newer kernels.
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

TEST_F(Verbs, MemoryThatCannotBeReachedGetsARemedy) {
  const Outcome outcome = shell("cp " + program("service_cases") + " . && " + unprivileged() +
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
