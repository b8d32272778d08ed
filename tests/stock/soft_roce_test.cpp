// Compares the emulated NIC with an independent implementation: Linux's soft-RoCE, running in a QEMU guest.
#include <regex>

#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

// For each match of `pattern`, maps the first group to the second.
std::map<std::string, std::string> parse_pairs(const std::string& text, const std::string& pattern) {
  std::map<std::string, std::string> pairs;
  const std::regex regex(pattern);
  for (std::sregex_iterator match(text.begin(), text.end(), regex), end; match != end; ++match)
    pairs[(*match)[1]] = (*match)[2];
  return pairs;
}

class SoftRoce : public StockTest {
 protected:
  void SetUp() override { REQUIRE_IN_BUILD("guest/initrd"); }
  // Returns the start of a command that runs scripts/guest. The programs are copied to the working folder
  // first, because the guest's /mnt may hide the build folder.
  std::string guest_command() const {
    return "cp " + program("conformance") + " " + program("interop") + " . && '" +
           source_path("scripts/guest") + "' ";
  }
};

// docs/stock-software.md lists each case in which the two differ, with what mlx5 does and the source for
// that.
TEST_F(SoftRoce, DiffersOnlyWhereTheDocsSay) {
  constexpr const char* kResultLine = "([a-z-]+): ([^\n]+)";
  const Outcome emulated = exec(program("conformance") + " all", "--clock simulated --timeout 60s");
  const Outcome soft_roce = shell(guest_command() + "'./conformance all'");
  ASSERT_EQ(emulated.status + soft_roce.status, 0) << emulated << soft_roce;
  std::map<std::string, std::string> expected = parse_pairs(soft_roce.out, kResultLine);
  const auto documented_differences =
      parse_pairs(read_text(source_path("docs/stock-software.md")), R"(\| `([a-z-]+)` \| `([^`]+)` \| `)");
  for (const auto& [name, result] : documented_differences) expected[name] = result;
  EXPECT_EQ(parse_pairs(emulated.out, kResultLine), expected);
  EXPECT_GE(expected.size(), 50U);
  EXPECT_LE(documented_differences.size(), 15U);
}

// Each side is once the client and once the server of rping. They then run `interop` twice, the second time
// with 3% loss in both directions. The guest takes the place of host 1, and its frames reach the fabric
// through the socket `wire`.
TEST_F(SoftRoce, ConnectsAndExchangesDataWithTheEmulatedNic) {
  write("scenario.yaml", R"(fabric: {mtu: 1024}
overrides: [{hosts: [1], socket: wire}]
faults: [{after: {host: 0, sent: 250KB}, link: [host0, switch0], loss: 0.03}]
expect: [retransmits > 0]
)");
  // The server is ready when it waits for an event of the RDMA connection manager. Under the emulator, that
  // wait is a one-byte recvfrom (system call 45) with MSG_PEEK (0x2).
  const std::string wait_for_server =
      "until grep -qs '^45 .* 0x1 0x2 ' /proc/$!/task/*/syscall; do sleep 0.05; done\n";
  write("soft_roce.sh", R"sh(rping -c -V -C 5 -a 198.18.0.1
rping -s -V -C 5 &
until rdma resource show cm_id | grep -q LISTEN; do sleep 0.1; done
touch listening
wait $!
for round in clean lossy; do (cd $round && ../interop second); done
)sh");
  write("emulated.sh", "rping -s -V -C 5 &\n" + wait_for_server + R"sh(touch ready
wait $!
until [ -e listening ]; do sleep 0.05; done
rping -c -V -v -C 5 -a 198.18.0.2
for round in clean lossy; do (cd $round && ../interop first); done
)sh");
  const std::string run_guest =
      guest_command() + "wire 198.18.0.2 'until [ -e ready ]; do sleep 0.1; done; sh -e soft_roce.sh'";
  const Outcome outcome = shell("mkdir clean lossy\n{ " + run_guest + R"sh(; } & guest=$!
verbatim exec --scenario scenario.yaml --timeout 100s --json result.json -- sh -e emulated.sh ||
  { kill $(cat guest.pid); exit 1; }
wait $guest)sh");
  EXPECT_EQ(outcome.status, 0) << outcome << read_text(folder_ / "guest.out");
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("rdma-ping-4"), ::testing::ContainsRegex("first passed.*first passed"),
                    ::testing::ContainsRegex("second passed.*second passed")));
}

using GuestSocket = CommandTest;

TEST_F(GuestSocket, ASocketWithNoListenerIsAnError) {
  const Outcome outcome = exec("ibv_devices", "--set 'overrides=[{hosts: [1], socket: nowhere}]'");
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("nothing listened at"));
}

}  // namespace
}  // namespace verbatim::test
