// Fixtures for tests of stock software, meaning unmodified third-party programs such as perftest and UCX, on
// emulated hosts.
#pragma once

#include "tests/support/command.hpp"

// These skip the test if a file is missing that `scripts/test` can install only with a network or with conda.
// If VERBATIM_REQUIRE_JUDGES is set, as in CI, the test fails instead. "Judges" are the third-party programs
// that check the emulator.
#define REQUIRE_IN_BUILD(path) REQUIRE_PROGRAM(verbatim::test::build_path(path))
#define REQUIRE_PROGRAM(path)                                                              \
  if (!std::filesystem::exists(path)) {                                                    \
    ASSERT_EQ(std::getenv("VERBATIM_REQUIRE_JUDGES"), nullptr) << (path) << " is missing"; \
    GTEST_SKIP() << (path) << " is missing";                                               \
  }

// Skips the test unless it can run `scripts/guest --iwarp "$VERBATIM_SIW"`, which starts a QEMU virtual
// machine with Linux's soft-iWARP driver, siw.ko.
#define REQUIRE_SOFT_IWARP()                                                      \
  if (std::getenv("VERBATIM_SIW") == nullptr) {                                   \
    GTEST_SKIP() << "VERBATIM_SIW does not name a siw.ko for the guest's kernel"; \
  }

namespace verbatim::test {

inline const std::string kInfiniBand = "--set fabric.kind=infiniband ";

// Returns a TCP port that is unused now.
int find_free_port();

class StockTest : public CommandTest {
 protected:
  // Runs the server on host 0, at 198.18.0.1, and the client on host 1. Both commands may use $port, which is
  // a free port. The client starts once the server listens on $port, or once it blocks waiting for an RDMA CM
  // event.
  Outcome run_server_and_client(const std::string& server, const std::string& client,
                                const std::string& flags = "") const;
  // Returns a shell command that starts `verbatim` with no allowance of locked memory, and as the user
  // "nobody" if the tests run as root. The caller appends the arguments.
  std::string unprivileged_verbatim() const;
};

class Perftest : public StockTest {
 protected:
  // Columns of perftest's result line. The last two differ between bandwidth and latency tests.
  static constexpr std::size_t kIterationsColumn = 1;
  static constexpr std::size_t kAverageBandwidthColumn = 3;
  static constexpr std::size_t kMessageRateColumn = 4;
  static constexpr std::size_t kTypicalLatencyColumn = 4;

  // Runs a perftest command as both server and client, and returns the first five numbers of its result line.
  std::vector<double> run_perftest(const std::string& command, const std::string& flags = "") const;
};

}  // namespace verbatim::test
