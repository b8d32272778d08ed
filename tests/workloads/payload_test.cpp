// Tests that the payload check detects every kind of wrong data.
#include "workloads/payload.hpp"

#include <gtest/gtest.h>

#include <cstring>
#include <vector>

namespace verbatim::workloads {
namespace {

// A pattern gives the pseudo-random bytes of one buffer (see workloads/payload.hpp). These two stand for the
// patterns of two flows.
constexpr PayloadPattern kPattern{.first_word = 7ULL << 40};
constexpr PayloadPattern kOtherPattern{.first_word = 8ULL << 40};

// Returns a destination buffer as a put would leave it. The sender's padding is not copied.
std::vector<std::uint64_t> received_buffer(std::uint64_t bytes) {
  constexpr std::uint32_t kWorkers = 3;
  std::vector<std::uint64_t> source(bytes / kWordBytes + 1);
  std::vector<std::uint64_t> destination(source.size());
  for (std::uint32_t worker = 0; worker < kWorkers; ++worker)
    fill_payload(source.data(), bytes, kPattern, worker, kWorkers);
  std::memcpy(destination.data(), source.data(), bytes);
  return destination;
}

// Adds up the wrong bytes that `worker_count` workers find. A worker is a thread that checks a share of the
// words.
std::uint64_t total_wrong_bytes(const std::uint64_t* words, std::uint64_t bytes, PayloadPattern pattern,
                                std::uint32_t worker_count = 1) {
  std::uint64_t total = 0;
  for (std::uint32_t worker = 0; worker < worker_count; ++worker)
    total += count_wrong_bytes(words, bytes, pattern, worker, worker_count);
  return total;
}

TEST(Payload, EveryByteIsCheckedIncludingThePadding) {
  constexpr std::uint64_t kBytes = 101;
  constexpr std::uint64_t kPaddedBytes = 104;
  std::vector<std::uint64_t> words = received_buffer(kBytes);
  EXPECT_EQ(total_wrong_bytes(words.data(), kBytes, kPattern), 0U);
  for (std::size_t offset = 0; offset < kPaddedBytes; ++offset) {
    reinterpret_cast<std::uint8_t*>(words.data())[offset] ^= 0x10;
    EXPECT_EQ(total_wrong_bytes(words.data(), kBytes, kPattern, /*worker_count=*/2), offset + 1);
  }
}

TEST(Payload, DataThatIsMissingMisplacedOrFromAnotherFlowIsWrong) {
  constexpr std::uint64_t kBytes = 8192;
  const std::vector<std::uint64_t> never_written(kBytes / kWordBytes);
  const std::vector<std::uint64_t> received = received_buffer(2 * kBytes);
  const std::uint64_t* const misplaced = received.data() + 512;
  EXPECT_EQ(total_wrong_bytes(never_written.data(), kBytes, kPattern), kBytes);
  EXPECT_GT(total_wrong_bytes(misplaced, kBytes, kPattern), 4000U);
  EXPECT_GT(total_wrong_bytes(received.data(), kBytes, kOtherPattern), 4000U);
}

TEST(Payload, ASumAdds32BitIntegersAndIsWrongIfATermIsMissing) {
  constexpr std::uint64_t kBytes = 800;
  const PayloadPattern pattern{.first_word = 5};
  std::vector<std::uint64_t> sum(kBytes / kWordBytes);
  std::vector<std::uint32_t> reference_sum(kBytes / sizeof(std::uint32_t));
  std::uint32_t total_factor = 0;
  for (std::uint32_t rank = 0; rank < 9; ++rank) {
    total_factor += contributor_factor(rank);
    // This rank's term has not been added yet.
    EXPECT_GT(total_wrong_bytes(sum.data(), kBytes, pattern.times(total_factor)), 700U);

    std::vector<std::uint64_t> term(sum.size());
    fill_payload(term.data(), kBytes, pattern.times(contributor_factor(rank)), /*worker=*/0,
                 /*worker_count=*/1);
    add_payload(sum.data(), term.data(), kBytes, /*worker=*/0, /*worker_count=*/1);
    EXPECT_EQ(total_wrong_bytes(sum.data(), kBytes, pattern.times(total_factor)), 0U);

    std::vector<std::uint32_t> elements(reference_sum.size());
    std::memcpy(elements.data(), term.data(), kBytes);
    for (std::size_t i = 0; i < elements.size(); ++i) reference_sum[i] += elements[i];
  }
  EXPECT_EQ(std::memcmp(sum.data(), reference_sum.data(), kBytes), 0);
}

}  // namespace
}  // namespace verbatim::workloads
