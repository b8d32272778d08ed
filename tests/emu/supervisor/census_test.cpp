#include "emu/supervisor/census.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

namespace verbatim::supervisor {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::IsEmpty;

// A child that forks when it is asked to. All end when the socket is closed.
class CensusOfAChild : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends_.data()), 0);
    child_ = fork();
    ASSERT_GE(child_, 0);
    if (child_ != 0) return;
    close(ends_[0]);
    for (char asked = 0; read(ends_[1], &asked, 1) == 1;) {
      const pid_t grandchild = fork();
      if (grandchild != 0 && write(ends_[1], &grandchild, sizeof grandchild) < 0) break;
    }
    wait(nullptr);
    _exit(0);
  }
  void TearDown() override {
    for (const int end : ends_) close(end);
    if (child_ > 0) waitpid(child_, nullptr, 0);
  }

  std::array<int, 2> ends_{};
  pid_t child_ = 0;
  Census census_;
};

TEST_F(CensusOfAChild, SeesAThreadThatNoLongerWaits) {
  EXPECT_THAT(census_.take({child_}), IsEmpty());
  EXPECT_THAT(census_.take({}), ElementsAre(Field(&ThreadActivity::thread, child_)));
}

TEST_F(CensusOfAChild, SeesAProcessThatBeganBetweenTwoCalls) {
  EXPECT_THAT(census_.take({child_}), IsEmpty());
  pid_t grandchild = 0;
  ASSERT_EQ(write(ends_[0], "f", 1), 1);
  ASSERT_EQ(read(ends_[0], &grandchild, sizeof grandchild), sizeof grandchild);
  EXPECT_THAT(census_.take({child_}), ElementsAre(Field(&ThreadActivity::thread, grandchild)));
}

}  // namespace
}  // namespace verbatim::supervisor
