// Tests RemoteMemory, which accesses the memory of another process. To save system calls it reads ahead and
// buffers writes, until synchronize() is called. The last argument of `read` and `write` says how many more
// bytes of the message will follow.
#include "emu/memory/remote_memory.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>

namespace verbatim::memory {
namespace {

using ::testing::Each;

constexpr std::size_t kPacketBytes = 1024;
constexpr std::size_t kMessageBytes = 300 * kPacketBytes;

// The "remote" process is the test's own.
class RemoteMemoryTest : public ::testing::Test {
 protected:
  Address address_of(std::size_t offset) const { return std::bit_cast<Address>(message_.data()) + offset; }
  bool read_packet(std::size_t offset) {
    return memory_.read(address_of(offset), packet_, kMessageBytes - offset - kPacketBytes);
  }

  std::vector<std::byte> message_{kMessageBytes};
  std::vector<std::byte> packet_{kPacketBytes};
  RemoteMemory memory_{getpid()};
};

TEST_F(RemoteMemoryTest, AReadAfterASyncSeesChangesByTheProcess) {
  ASSERT_TRUE(read_packet(0));
  memory_.synchronize();
  std::ranges::fill(message_, std::byte{7});
  ASSERT_TRUE(read_packet(kPacketBytes));
  EXPECT_THAT(packet_, Each(std::byte{7}));
}

TEST_F(RemoteMemoryTest, ReadAheadOfAnAbandonedMessageIsNotReused) {
  ASSERT_TRUE(read_packet(0));
  memory_.synchronize(/*keep_read_ahead=*/true);
  std::ranges::fill(message_, std::byte{7});
  ASSERT_TRUE(memory_.read(address_of(kPacketBytes), packet_));
  EXPECT_THAT(packet_, Each(std::byte{7}));
  for (std::size_t offset = 0; offset < kMessageBytes; offset += kPacketBytes) {
    ASSERT_TRUE(read_packet(offset));
    ASSERT_THAT(packet_, Each(std::byte{7})) << offset;
  }
}

TEST_F(RemoteMemoryTest, ASyncFlushesBufferedWrites) {
  std::ranges::fill(packet_, std::byte{7});
  for (std::size_t offset = 0; offset < kMessageBytes; offset += kPacketBytes)
    ASSERT_TRUE(memory_.write(address_of(offset), packet_, kMessageBytes - offset));
  memory_.synchronize(/*keep_read_ahead=*/true);
  EXPECT_THAT(message_, Each(std::byte{7}));
}

TEST_F(RemoteMemoryTest, AnExitIsDetectedBeforeTheProcessIsReaped) {
  EXPECT_FALSE(memory_.has_process_exited());
  EXPECT_FALSE(RemoteMemory(/*pid=*/0).has_process_exited());
  const pid_t child = fork();
  if (child == 0) _exit(0);
  siginfo_t exit_info{};
  ASSERT_EQ(waitid(P_PID, static_cast<id_t>(child), &exit_info, WEXITED | WNOWAIT), 0);
  EXPECT_TRUE(RemoteMemory(child).has_process_exited());
  waitpid(child, nullptr, 0);
}

}  // namespace
}  // namespace verbatim::memory
