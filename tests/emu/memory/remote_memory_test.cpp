#include "emu/memory/remote_memory.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>

namespace verbatim::memory {
namespace {

using ::testing::Each;

constexpr std::size_t kPacket = 1024;
constexpr std::size_t kMessage = 300 * kPacket;

class RemoteMemoryTest : public ::testing::Test {
 protected:
  Address at(std::size_t offset) const { return std::bit_cast<Address>(bytes_.data()) + offset; }
  bool read(std::size_t offset) { return memory_.read(at(offset), packet_, kMessage - offset - kPacket); }

  std::vector<std::byte> bytes_{kMessage};
  std::vector<std::byte> packet_{kPacket};
  RemoteMemory memory_{getpid()};
};

TEST_F(RemoteMemoryTest, AMessageSeesWhatTheProcessChangedWhileItRan) {
  ASSERT_TRUE(read(0));
  memory_.settle();
  std::ranges::fill(bytes_, std::byte{7});
  ASSERT_TRUE(read(kPacket));
  EXPECT_THAT(packet_, Each(std::byte{7}));
}

TEST_F(RemoteMemoryTest, WhatWasReadForAnAbandonedMessageServesNoOther) {
  ASSERT_TRUE(read(0));
  memory_.settle(true);
  std::ranges::fill(bytes_, std::byte{7});
  ASSERT_TRUE(memory_.read(at(kPacket), packet_));
  EXPECT_THAT(packet_, Each(std::byte{7}));
  for (std::size_t offset = 0; offset < kMessage; offset += kPacket) {
    ASSERT_TRUE(read(offset));
    ASSERT_THAT(packet_, Each(std::byte{7})) << offset;
  }
}

TEST_F(RemoteMemoryTest, GatheredWritesLandBeforeTheProcessRuns) {
  std::ranges::fill(packet_, std::byte{7});
  for (std::size_t offset = 0; offset < kMessage; offset += kPacket)
    ASSERT_TRUE(memory_.write(at(offset), packet_, kMessage - offset));
  memory_.settle(true);
  EXPECT_THAT(bytes_, Each(std::byte{7}));
}

TEST_F(RemoteMemoryTest, IsGoneBeforeItsProcessIsReaped) {
  EXPECT_FALSE(memory_.is_gone());
  EXPECT_FALSE(RemoteMemory(0).is_gone());
  const pid_t child = fork();
  if (child == 0) _exit(0);
  siginfo_t end{};
  ASSERT_EQ(waitid(P_PID, static_cast<id_t>(child), &end, WEXITED | WNOWAIT), 0);
  EXPECT_TRUE(RemoteMemory(child).is_gone());
  waitpid(child, nullptr, 0);
}

}  // namespace
}  // namespace verbatim::memory
