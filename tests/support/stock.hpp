// Runs other people's servers and clients on emulated hosts.
#pragma once

#include "tests/support/command.hpp"

// For what `scripts/test` can install only with a network, or with conda. The test says that it skipped,
// unless CI insists.
#define REQUIRE_IN_BUILD(path) REQUIRE_PROGRAM(verbatim::test::build_path(path))
#define REQUIRE_PROGRAM(path)                                                              \
  if (!std::filesystem::exists(path)) {                                                    \
    ASSERT_EQ(std::getenv("VERBATIM_REQUIRE_JUDGES"), nullptr) << (path) << " is missing"; \
    GTEST_SKIP() << (path) << " is missing";                                               \
  }

// For `scripts/guest --iwarp "$VERBATIM_SIW"`.
#define REQUIRE_SOFT_IWARP()                                                      \
  if (std::getenv("VERBATIM_SIW") == nullptr) {                                   \
    GTEST_SKIP() << "VERBATIM_SIW does not name a siw.ko for the guest's kernel"; \
  }

namespace verbatim::test {

inline const std::string kInfiniBand = "--set fabric.kind=infiniband ";

int free_port();

class StockTest : public CommandTest {
 protected:
  // The server is on host 0, at 198.18.0.1, and the client on host 1. Both may use $port, which is free. The
  // client starts when the server listens on it; or, with RDMA CM, when the server has opened that device and
  // sleeps.
  Outcome pair(const std::string& server, const std::string& client, const std::string& flags = "") const;
  // So that a command runs as nobody, with no locked memory, where the tests run as root.
  std::string unprivileged() const;
};

class Perftest : public StockTest {
 protected:
  // The line of figures. The first is the size, and the second the count.
  std::vector<double> measure(const std::string& command, const std::string& flags = "") const;
};

}  // namespace verbatim::test
