// Captures, as tshark and scapy read them, and a maintainer's test of failover.
#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

class Capture : public StockTest {
 protected:
  int count(const std::string& filter) const {
    // Wireshark tries every send's payload as RPC, and reads past the end of a short one.
    const Outcome outcome = shell(
        "tshark -n --disable-protocol rpcordma -o ip.check_checksum:TRUE -r out.pcap -Y '" + filter + "'");
    EXPECT_EQ(outcome.status, 0) << outcome;
    return static_cast<int>(std::ranges::count(outcome.out, '\n'));
  }
  void expect_well_formed() const {
    EXPECT_EQ(count("_ws.malformed || _ws.expert.severity >= warning || !(infiniband || macc)"), 0);
  }
};

TEST_F(Capture, HoldsEachPacketOnceWithItsPausesMarksAndCnps) {
  const Outcome outcome = run(R"(
fabric: {topology: {kind: star, hosts: 5}, switch: {buffer: 1MiB}, ecn: {kmin: 20KB, kmax: 100KB}}
workloads: [{name: gather, pattern: incast, to: 0, size: 1MiB, run_on: cpu}]
expect: [pfc_pauses > 0, cnps > 0]
)",
                              "--pcap out.pcap");
  ASSERT_EQ(outcome.status, 0) << outcome;
  expect_well_formed();
  EXPECT_EQ(count("infiniband.bth.opcode in {6..11}"), outcome.metric("data_packet_hops") / 2);
  EXPECT_EQ(count("macc.cbfc.pause_time.c3 > 0"), outcome.metric("pfc_pauses"));
  EXPECT_EQ(count("ip.dsfield.ecn == 3"), outcome.metric("ecn_marks"));
  EXPECT_EQ(count("infiniband.bth.opcode == 129 && ip.dsfield.dscp == 48"), outcome.metric("cnps"));
  write("icrc.py", R"(
from scapy.contrib.roce import BTH
from scapy.utils import PcapReader
frames = [frame for frame in PcapReader("out.pcap") if BTH in frame]
print(len(frames) > 1000, all(frame[BTH].compute_icrc(None) == bytes(frame)[-4:] for frame in frames))
)");
  const Outcome scapy = shell("/usr/bin/python3 icrc.py");
  EXPECT_EQ(scapy.out, "True True\n") << scapy;
}

TEST_F(Capture, OfEveryFramingAndServiceIsWellFormed) {
  for (const std::string gid : {"0", "1", "2"}) {
    ASSERT_EQ(pair("ibv_ud_pingpong -n 3 -p $port -g " + gid,
                   "ibv_ud_pingpong -n 3 -p $port 127.0.0.1 -g " + gid, "--pcap out.pcap")
                  .status,
              0);
    EXPECT_EQ(count("infiniband.deth.q_key == 0x11111111 && !_ws.malformed"), 6) << gid;
  }
  write("all.sh", program("conformance") +
                      " all\nfor name in multicast windows shared_xrc dynamic_connections; do " +
                      program("service_cases") + " $name; done\n" +
                      "rping -s -C 1 & sleep 1; VERBATIM_HOST=1 rping -c -C 1 -a 198.18.0.1\n");
  for (const std::string& layer : {std::string(), kInfiniBand}) {
    const Outcome outcome = exec("sh -e all.sh", layer + "--hosts 4 --clock simulated --pcap out.pcap");
    ASSERT_EQ(outcome.status, 0) << outcome;
    expect_well_formed();
    EXPECT_EQ(count("infiniband.cm.req.serviceid.dport == 7174"), 1);
  }
}

class Failover : public Capture {
 protected:
  Outcome attempt(const std::string& version, const std::string& trouble) const {
    write("ci.yaml", "fabric: {}\n" + trouble);
    return exec(program("failover") + " " + version,
                "--scenario ci.yaml --junit report.xml --pcap out.pcap --timeout 60s");
  }
  // The report tells the first error, and its command repeats the run.
  void expect_explained(const Outcome& outcome, const std::string& cause) const {
    EXPECT_EQ(outcome.status, 1);
    const std::string replay = outcome.result["replay"];
    EXPECT_THAT(read_text(folder_ / "report.xml"), AllOf(HasSubstr("<failure"), HasSubstr("retry_exc_err"),
                                                         HasSubstr(cause), HasSubstr(replay)));
    expect_well_formed();
    const Outcome again =
        shell("verbatim exec --json result.json " + replay.substr(replay.find("--scenario")));
    EXPECT_EQ(again.status, 1);
    EXPECT_EQ(again.result["digest"], outcome.result["digest"]);
  }
};

constexpr const char* kSmallerMtu = "overrides: [{hosts: [1], mtu: 1024}]\n";
constexpr const char* kFlap =
    "faults: [{after: {host: 0, sent: 1MB}, link_down: [host0, switch0], for: 2ms, moves_gids: true}]\n";

TEST_F(Failover, EndsThatDisagreeOnTheMtuFail) {
  const Outcome outcome = attempt("careless", kSmallerMtu);
  EXPECT_GT(count("udp.length > 4096"), 0);
  expect_explained(outcome, "at host1, because it was larger than that port");
}

TEST_F(Failover, AGidIndexThatWasKeptFails) {
  const Outcome outcome = attempt("careless", kFlap);
  EXPECT_THAT(outcome.err, HasSubstr("errno " + std::to_string(ENODATA)));
  EXPECT_GT(count("infiniband.bth.opcode == 6"), 15);
  expect_explained(outcome, "source GID");
}

TEST_F(Failover, TheCarefulVersionGetsThroughBoth) {
  const Outcome outcome = attempt("careful", std::string(kSmallerMtu) + kFlap);
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_GT(outcome.metric("drops"), 0);
}

}  // namespace
}  // namespace verbatim::test
