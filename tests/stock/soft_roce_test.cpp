// Linux's soft-RoCE as the judge, in a QEMU guest.
#include <regex>

#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

std::map<std::string, std::string> lines_of(const std::string& text, const std::string& pattern) {
  std::map<std::string, std::string> lines;
  const std::regex line(pattern);
  for (std::sregex_iterator match(text.begin(), text.end(), line), end; match != end; ++match)
    lines[(*match)[1]] = (*match)[2];
  return lines;
}

class SoftRoce : public StockTest {
 protected:
  void SetUp() override { REQUIRE_IN_BUILD("guest/initrd"); }
  // With copies of the programs, since the guest's /mnt may hide the build.
  std::string guest() const {
    return "cp " + program("conformance") + " " + program("interop") + " . && '" +
           source_path("scripts/guest") + "' ";
  }
};

// The page lists each case in which the two differ, with what mlx5 does and the source of that.
TEST_F(SoftRoce, DiffersOnlyWhereTheDocsSay) {
  constexpr const char* kResult = "([a-z-]+): ([^\n]+)";
  const Outcome ours = exec(program("conformance") + " all", "--clock simulated --timeout 60s");
  const Outcome theirs = shell(guest() + "'./conformance all'");
  ASSERT_EQ(ours.status + theirs.status, 0) << ours << theirs;
  std::map<std::string, std::string> expected = lines_of(theirs.out, kResult);
  const auto listed =
      lines_of(read_text(source_path("docs/stock-software.md")), R"(\| `([a-z-]+)` \| `([^`]+)` \| `)");
  for (const auto& [name, result] : listed) expected[name] = result;
  EXPECT_EQ(lines_of(ours.out, kResult), expected);
  EXPECT_GE(expected.size(), 50U);
  EXPECT_LE(listed.size(), 15U);
}

// The second round loses one packet in thirty, on the way there and on the way back.
TEST_F(SoftRoce, ExchangesDataAndConnections) {
  write("scenario.yaml", R"(fabric: {mtu: 1024}
overrides: [{hosts: [1], socket: wire}]
faults: [{after: {host: 0, sent: 250KB}, link: [host0, switch0], loss: 0.03}]
expect: [retransmits > 0]
)");
  const std::string listens =
      "until grep -qs '^45 .* 0x1 0x2 ' /proc/$!/task/*/syscall; do sleep 0.05; done\n";
  write("theirs.sh",
        "rping -c -V -C 5 -a 198.18.0.1\nrping -s -V -C 5 &\nuntil rdma resource show cm_id | grep -q "
        "LISTEN; do sleep 0.1; done\ntouch listening\nwait $!\n"
        "for round in clean lossy; do (cd $round && ../interop second); done\n");
  write("ours.sh", "rping -s -V -C 5 &\n" + listens +
                       "touch ready\nwait $!\nuntil [ -e listening ]; do sleep 0.05; done\nrping -c -V -v -C "
                       "5 -a 198.18.0.2\n"
                       "for round in clean lossy; do (cd $round && ../interop first); done\n");
  const Outcome outcome =
      shell("mkdir clean lossy\n{ " + guest() +
            "wire 198.18.0.2 'until [ -e ready ]; do sleep 0.1; done; sh -e theirs.sh'; } & guest=$!\n"
            "verbatim exec --scenario scenario.yaml --timeout 100s --json result.json -- sh -e ours.sh || { "
            "kill $(cat guest.pid); exit 1; }\nwait $guest");
  EXPECT_EQ(outcome.status, 0) << outcome << read_text(folder_ / "guest.out");
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("rdma-ping-4"), ::testing::ContainsRegex("first passed.*first passed"),
                    ::testing::ContainsRegex("second passed.*second passed")));
}

using Outlet = CommandTest;

TEST_F(Outlet, ASocketAtWhichNothingListensIsAnError) {
  const Outcome outcome = exec("ibv_devices", "--set 'overrides=[{hosts: [1], socket: nowhere}]'");
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("nothing listened at"));
}

}  // namespace
}  // namespace verbatim::test
