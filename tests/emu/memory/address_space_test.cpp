#include "emu/memory/address_space.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <bit>

namespace verbatim::memory {
namespace {

struct Counter final : Watcher {
  void changed() override { ++wakes; }
  int wakes = 0;
};

class AddressSpaceTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(space_.map({0x1000, bytes_.size(), Region::Kind::kOwned, true, bytes_.data()}));
  }
  std::array<std::byte, 64> bytes_{};
  AddressSpace space_{0, getpid()};
};

TEST_F(AddressSpaceTest, AnAccessOutsideItsRegionFails) {
  std::uint64_t word = 0;
  EXPECT_TRUE(space_.load(0x1038, word));
  EXPECT_FALSE(space_.load(0x1039, word));
  EXPECT_FALSE(space_.store(0xfff, word));
  EXPECT_FALSE(space_.store(UINT64_MAX - 3, word));
  EXPECT_FALSE(space_.map({0x103f, 8}));
  EXPECT_FALSE(space_.map({0xff9, 8}));
}

TEST_F(AddressSpaceTest, OnlyAChangeToItsWordWakesAWatcher) {
  Counter counter;
  counter.watch(space_, 0x1008, 8, 0);
  counter.watch(space_, 0x1020, 4, 0);
  ASSERT_TRUE(space_.store(0x1008, std::uint64_t{0}));
  ASSERT_TRUE(space_.store(0x1010, std::uint64_t{1}));
  EXPECT_EQ(counter.wakes, 0);
  ASSERT_TRUE(space_.store(0x100f, std::uint8_t{1}));
  ASSERT_TRUE(space_.store(0x1020, std::uint8_t{1}));
  EXPECT_EQ(counter.wakes, 1);
}

TEST_F(AddressSpaceTest, ANativeStoreIsSeenWhenWatchesAreReread) {
  volatile std::uint32_t word = 3;
  Counter counter;
  counter.watch(space_, std::bit_cast<Address>(&word), 4, 3);
  space_.reread_watches();
  EXPECT_EQ(counter.wakes, 0);
  word = 4;
  space_.reread_watches();
  EXPECT_EQ(counter.wakes, 1);
}

TEST_F(AddressSpaceTest, AnObserverSeesTheActor) {
  struct Last final : Observer {
    void accessed(const AddressSpace& /*space*/, const Actor& by, Address at, std::uint64_t /*size*/,
                  bool /*write*/) override {
      seen = {by.qp, at};
    }
    std::pair<std::uint32_t, Address> seen;
  } last;
  space_.set_observer(&last);
  ASSERT_TRUE(space_.store(0x1004, 1U, {Actor::Kind::kNic, 77}));
  EXPECT_EQ(last.seen, (std::pair<std::uint32_t, Address>{77, 0x1004}));
  space_.set_observer(nullptr);
}

}  // namespace
}  // namespace verbatim::memory
