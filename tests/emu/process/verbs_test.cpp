// Debian's own programs and libraries on the emulated device.
#include <unistd.h>

#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class Verbs : public CommandTest {
 protected:
  // Root runs a copy as nobody, who may not be able to reach the build.
  Outcome exec_unprivileged(const std::string& command) const {
    if (geteuid() != 0) return exec(command);
    return shell(
        "mkdir -p copy && cp -r '" + build_path("bin") + "' '" + build_path("lib") +
        "' copy && chmod -R a+rwX . && TMPDIR=$PWD setpriv --reuid=65534 --regid=65534 --clear-groups "
        "copy/bin/verbatim exec --json result.json -- " +
        command);
  }

  // The client does not wait for its server, so it is tried until it has met it.
  Outcome pingpong(const std::string& flags, const std::string& kind = "rc") const {
    const std::string program = "ibv_" + kind + "_pingpong -p $port " + flags;
    write(
        "pingpong.sh",
        "test $(id -u) != 0 || exit 9\nport=$((20000 + $$ % 10000))\n" + program +
            " & server=$!\nfor try in $(seq 500); do\n  VERBATIM_HOST=1 " + program +
            " 127.0.0.1 2>client.txt; client=$?\n  grep -q \"Couldn't connect to 127\" client.txt || break\n"
            "  sleep 0.05\ndone\nwait $server && exit $client\n");
    return exec_unprivileged("sh pingpong.sh");
  }
};

TEST_F(Verbs, DevinfoShowsAConnectXWithItsGidTable) {
  const Outcome outcome = exec_unprivileged("env VERBATIM_HOST=1 ibv_devinfo -v");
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
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("Failed to modify QP to RTR"));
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

TEST_F(Verbs, ACqOverrunIsAFinding) {
  const Outcome outcome = exec(program("verbs_cases") + " overrun");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, HasSubstr("passed"));
  EXPECT_EQ(outcome.finding("cq-overrun")["rank"], 0);
}

}  // namespace
}  // namespace verbatim::test
