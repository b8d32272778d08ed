// Tests AddressSpace, through which the simulated hardware reaches a process's memory: its regions, the
// watchers that ask to be told when a word changes, and the observer that sees every access.
#include "emu/memory/address_space.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <bit>

namespace verbatim::memory {
namespace {

struct CountingWatcher final : Watcher {
  void changed() override { ++wake_count; }
  int wake_count = 0;
};

// The address space is the test's own process, with one region at [0x1000, 0x1040).
class AddressSpaceTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(space_.map({.base = 0x1000, .size = bytes_.size(), .on_gpu = true, .bytes = bytes_.data()}));
  }
  std::array<std::byte, 64> bytes_{};
  AddressSpace space_{/*owner=*/0, getpid()};
};

TEST_F(AddressSpaceTest, AnAccessOutsideItsRegionFails) {
  std::uint64_t word = 0;
  EXPECT_TRUE(space_.load(0x1038, word));
  EXPECT_FALSE(space_.load(0x1039, word));
  EXPECT_FALSE(space_.store(0xfff, word));
  EXPECT_FALSE(space_.store(UINT64_MAX - 3, word));
}

TEST_F(AddressSpaceTest, AnOverlappingRegionCannotBeMapped) {
  EXPECT_FALSE(space_.map({.base = 0x103f, .size = 8}));
  EXPECT_FALSE(space_.map({.base = 0xff9, .size = 8}));
}

TEST_F(AddressSpaceTest, OnlyAChangeToItsWordWakesAWatcher) {
  CountingWatcher watcher;
  watcher.watch(space_, 0x1008, /*size=*/8, /*value=*/0);
  watcher.watch(space_, 0x1020, /*size=*/4, /*value=*/0);
  ASSERT_TRUE(space_.store(0x1008, std::uint64_t{0}));
  ASSERT_TRUE(space_.store(0x1010, std::uint64_t{1}));
  EXPECT_EQ(watcher.wake_count, 0);
  // The first change cancels both watches, so the second change wakes nobody.
  ASSERT_TRUE(space_.store(0x100f, std::uint8_t{1}));
  ASSERT_TRUE(space_.store(0x1020, std::uint8_t{1}));
  EXPECT_EQ(watcher.wake_count, 1);
}

// A process's own stores bypass the simulator, so only sync_with_process() can notice them.
TEST_F(AddressSpaceTest, AStoreByHostCodeWakesAWatcherAtTheNextSync) {
  volatile std::uint32_t word = 3;
  CountingWatcher watcher;
  watcher.watch(space_, std::bit_cast<Address>(&word), sizeof word, /*value=*/3);
  space_.sync_with_process();
  EXPECT_EQ(watcher.wake_count, 0);
  word = 4;
  space_.sync_with_process();
  EXPECT_EQ(watcher.wake_count, 1);
}

// The actor is the part of the simulated hardware that makes an access.
TEST_F(AddressSpaceTest, AnObserverSeesTheActor) {
  struct RecordingObserver final : Observer {
    void accessed(const AddressSpace& /*space*/, const Actor& actor, Address address, std::uint64_t /*size*/,
                  bool /*is_write*/) override {
      last_qp = actor.qp;
      last_address = address;
    }
    std::uint32_t last_qp = 0;
    Address last_address = 0;
  } observer;
  space_.set_observer(&observer);
  ASSERT_TRUE(space_.store(0x1004, 1U, {.kind = Actor::Kind::kNic, .qp = 77}));
  EXPECT_EQ(observer.last_qp, 77U);
  EXPECT_EQ(observer.last_address, 0x1004U);
  space_.set_observer(nullptr);
}

}  // namespace
}  // namespace verbatim::memory
