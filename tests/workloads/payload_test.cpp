#include "workloads/payload.hpp"

#include <gtest/gtest.h>

#include <cstring>
#include <vector>

namespace verbatim::workloads {
namespace {

// As a put would leave it: without the sender's padding.
std::vector<std::uint64_t> received(std::uint64_t bytes, std::uint32_t flow) {
  std::vector<std::uint64_t> source(bytes / 8 + 1);
  std::vector<std::uint64_t> target(source.size());
  for (std::uint32_t worker = 0; worker < 3; ++worker)
    fill_payload(source.data(), bytes, {std::uint64_t{flow} << 40}, worker, 3);
  std::memcpy(target.data(), source.data(), bytes);
  return target;
}

TEST(Payload, EveryByteIsChecked) {
  std::vector<std::uint64_t> words = received(101, 7);
  EXPECT_EQ(count_wrong_bytes(words.data(), 101, {7ULL << 40}, 0, 1), 0U);
  for (std::size_t at = 0; at < 104; ++at) {
    reinterpret_cast<std::uint8_t*>(words.data())[at] ^= 0x10;
    EXPECT_EQ(count_wrong_bytes(words.data(), 101, {7ULL << 40}, 0, 2) +
                  count_wrong_bytes(words.data(), 101, {7ULL << 40}, 1, 2),
              at + 1);
  }
}

TEST(Payload, MissingMisplacedAndForeignDataIsWrong) {
  const std::vector<std::uint64_t> words = received(16384, 7);
  EXPECT_EQ(count_wrong_bytes(std::vector<std::uint64_t>(1024).data(), 8192, {7ULL << 40}, 0, 1), 8192U);
  EXPECT_GT(count_wrong_bytes(words.data() + 512, 8192, {7ULL << 40}, 0, 1), 4000U);
  EXPECT_GT(count_wrong_bytes(words.data(), 8192, {8ULL << 40}, 0, 1), 4000U);
}

TEST(Payload, ASumIsThatOfItsIntegersAndLacksNoTerm) {
  const Pattern pattern{5};
  std::vector<std::uint64_t> sum(100);
  std::vector<std::uint32_t> plain(200);
  std::uint32_t factor = 0;
  for (std::uint32_t rank = 0; rank < 9; ++rank) {
    factor += weight_of(rank);
    EXPECT_GT(count_wrong_bytes(sum.data(), 800, pattern.times(factor), 0, 1), 700U);
    std::vector<std::uint64_t> term(100);
    fill_payload(term.data(), 800, pattern.times(weight_of(rank)), 0, 1);
    add_payload(sum.data(), term.data(), 800, 0, 1);
    for (std::size_t at = 0; at < 200; ++at)
      plain[at] += static_cast<std::uint32_t>(term[at / 2] >> at % 2 * 32);
    EXPECT_EQ(count_wrong_bytes(sum.data(), 800, pattern.times(factor), 0, 1), 0U);
  }
  EXPECT_EQ(std::memcmp(sum.data(), plain.data(), 800), 0);
}

}  // namespace
}  // namespace verbatim::workloads
