// A census reads /proc to learn what each thread of the simulator's descendants is doing. It leaves out the
// threads that are "in a call", which means waiting for a reply from the simulator, and it skips /proc when
// all of them are. These tests check that this shortcut never hides a thread.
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

// Starts a child that forks for each byte it receives, and sends back the new process's ID. All these
// processes exit when the socket is closed.
class CensusOfAChild : public ::testing::Test {
 protected:
  void SetUp() override {
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    test_end_ = ends[0];
    child_end_ = ends[1];
    child_ = fork();
    ASSERT_GE(child_, 0);
    if (child_ != 0) return;
    close(test_end_);
    for (char request = 0; read(child_end_, &request, 1) == 1;) {
      const pid_t grandchild = fork();
      if (grandchild != 0 && write(child_end_, &grandchild, sizeof grandchild) < 0) break;
    }
    wait(nullptr);
    _exit(0);
  }
  void TearDown() override {
    close(test_end_);
    close(child_end_);
    if (child_ > 0) waitpid(child_, nullptr, 0);
  }

  int test_end_ = -1;
  int child_end_ = -1;
  pid_t child_ = 0;
  Census census_;
};

TEST_F(CensusOfAChild, ReportsAThreadThatIsNoLongerInACall) {
  EXPECT_THAT(census_.take(/*threads_in_calls=*/{child_}), IsEmpty());
  EXPECT_THAT(census_.take(/*threads_in_calls=*/{}), ElementsAre(Field(&ThreadActivity::thread, child_)));
}

TEST_F(CensusOfAChild, ReportsAProcessThatStartedSinceTheLastCensus) {
  EXPECT_THAT(census_.take(/*threads_in_calls=*/{child_}), IsEmpty());
  pid_t grandchild = 0;
  ASSERT_EQ(write(test_end_, "f", 1), 1);
  ASSERT_EQ(read(test_end_, &grandchild, sizeof grandchild), sizeof grandchild);
  EXPECT_THAT(census_.take(/*threads_in_calls=*/{child_}),
              ElementsAre(Field(&ThreadActivity::thread, grandchild)));
}

}  // namespace
}  // namespace verbatim::supervisor
