// Checks the packet captures of `--pcap` with tshark and scapy. The Failover tests then do what a library's
// maintainer would do in CI: they inject faults, and read the report and the capture.
#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

class Capture : public StockTest {
 protected:
  // Returns how many packets of out.pcap match a Wireshark display filter.
  int count_packets(const std::string& filter) const {
    // RPC over RDMA is disabled because Wireshark tries it on every send, and reads past the end of a short
    // one.
    const Outcome outcome = shell(
        "tshark -n --disable-protocol rpcordma -o ip.check_checksum:TRUE -r out.pcap -Y '" + filter + "'");
    EXPECT_EQ(outcome.status, 0) << outcome;
    return static_cast<int>(std::ranges::count(outcome.out, '\n'));
  }
  // Every frame must be RDMA or MAC control (`macc`), which is how Wireshark classes a PFC pause.
  void expect_well_formed() const {
    EXPECT_EQ(count_packets("_ws.malformed || _ws.expert.severity >= warning || !(infiniband || macc)"), 0);
  }
};

TEST_F(Capture, ContainsEachPacketPauseEcnMarkAndCnpOnce) {
  const Outcome outcome = run(R"(
fabric: {topology: {kind: star, hosts: 5}, switch: {buffer: 1MiB}, ecn: {kmin: 20KB, kmax: 100KB}}
workloads: [{name: gather, pattern: incast, to: 0, size: 1MiB, run_on: cpu}]
expect: [pfc_pauses > 0, cnps > 0]
)",
                              "--pcap out.pcap");
  ASSERT_EQ(outcome.status, 0) << outcome;
  expect_well_formed();
  // Opcodes 6 to 11 are RDMA writes, each of which crosses two links. Opcode 129 is a CNP.
  EXPECT_EQ(count_packets("infiniband.bth.opcode in {6..11}"), outcome.metric("data_packet_hops") / 2);
  EXPECT_EQ(count_packets("macc.cbfc.pause_time.c3 > 0"), outcome.metric("pfc_pauses"));
  EXPECT_EQ(count_packets("ip.dsfield.ecn == 3"), outcome.metric("ecn_marks"));
  EXPECT_EQ(count_packets("infiniband.bth.opcode == 129 && ip.dsfield.dscp == 48"), outcome.metric("cnps"));
  write("icrc.py", R"(
from scapy.contrib.roce import BTH
from scapy.utils import PcapReader
frames = [frame for frame in PcapReader("out.pcap") if BTH in frame]
print(len(frames) > 1000, all(frame[BTH].compute_icrc(None) == bytes(frame)[-4:] for frame in frames))
)");
  const Outcome scapy = shell("/usr/bin/python3 icrc.py");
  EXPECT_EQ(scapy.out, "True True\n") << scapy;
}

TEST_F(Capture, IsWellFormedForEveryGidTypeAndTransport) {
  for (const std::string gid : {"0", "1", "2"}) {
    ASSERT_EQ(run_server_and_client("ibv_ud_pingpong -n 3 -p $port -g " + gid,
                                    "ibv_ud_pingpong -n 3 -p $port 127.0.0.1 -g " + gid, "--pcap out.pcap")
                  .status,
              0);
    // 0x11111111 is the Q_Key that ibv_ud_pingpong uses.
    EXPECT_EQ(count_packets("infiniband.deth.q_key == 0x11111111 && !_ws.malformed"), 6) << gid;
  }
  write("all.sh", program("conformance") +
                      " all\nfor name in multicast windows shared_xrc dynamic_connections; do " +
                      program("service_cases") + " $name; done\n" +
                      "rping -s -C 1 & sleep 1; VERBATIM_HOST=1 rping -c -C 1 -a 198.18.0.1\n");
  for (const std::string& fabric_flags : {std::string(), kInfiniBand}) {
    const Outcome outcome =
        exec("sh -e all.sh", fabric_flags + "--hosts 4 --clock simulated --pcap out.pcap");
    ASSERT_EQ(outcome.status, 0) << outcome;
    expect_well_formed();
    // 7174 is rping's default port.
    EXPECT_EQ(count_packets("infiniband.cm.req.serviceid.dport == 7174"), 1);
  }
}

class Failover : public Capture {
 protected:
  // `version` is "careless" or "careful". The careless program uses its own port's MTU, and keeps the GID
  // index that it found at the start. The careful one has neither bug.
  Outcome run_failover(const std::string& version, const std::string& scenario_lines) const {
    write("ci.yaml", "fabric: {}\n" + scenario_lines);
    return exec(program("failover") + " " + version,
                "--scenario ci.yaml --junit report.xml --pcap out.pcap --timeout 60s");
  }
  // The JUnit report must give the first error and its cause, and a command that repeats the run exactly.
  void expect_explained(const Outcome& outcome, const std::string& cause) const {
    EXPECT_EQ(outcome.status, 1);
    const std::string replay = outcome.result["replay"];
    EXPECT_THAT(read_text(folder_ / "report.xml"), AllOf(HasSubstr("<failure"), HasSubstr("retry_exc_err"),
                                                         HasSubstr(cause), HasSubstr(replay)));
    expect_well_formed();
    const Outcome repeated =
        shell("verbatim exec --json result.json " + replay.substr(replay.find("--scenario")));
    EXPECT_EQ(repeated.status, 1);
    EXPECT_EQ(repeated.result["digest"], outcome.result["digest"]);
  }
};

constexpr const char* kSmallerMtu = "overrides: [{hosts: [1], mtu: 1024}]\n";
// With `moves_gids`, the host's GIDs are at different indexes when its link comes back.
constexpr const char* kLinkFlap =
    "faults: [{after: {host: 0, sent: 1MB}, link_down: [host0, switch0], for: 2ms, moves_gids: true}]\n";

TEST_F(Failover, EndsThatDisagreeOnTheMtuFail) {
  const Outcome outcome = run_failover("careless", kSmallerMtu);
  EXPECT_GT(count_packets("udp.length > 4096"), 0);
  expect_explained(outcome, "at host1, because the packet was larger than the port");
}

TEST_F(Failover, AStaleGidIndexFails) {
  const Outcome outcome = run_failover("careless", kLinkFlap);
  EXPECT_THAT(outcome.err, HasSubstr("errno " + std::to_string(ENODATA)));
  EXPECT_GT(count_packets("infiniband.bth.opcode == 6"), 15);
  expect_explained(outcome, "source GID");
}

TEST_F(Failover, TheCarefulVersionSurvivesBothFaults) {
  const Outcome outcome = run_failover("careful", std::string(kSmallerMtu) + kLinkFlap);
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_GT(outcome.metric("drops"), 0);
}

}  // namespace
}  // namespace verbatim::test
