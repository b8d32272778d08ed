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
  for (std::uint32_t worker = 0; worker < 3; ++worker) fill_payload(source.data(), bytes, flow, worker, 3);
  std::memcpy(target.data(), source.data(), bytes);
  return target;
}

TEST(Payload, EveryByteIsChecked) {
  std::vector<std::uint64_t> words = received(101, 7);
  EXPECT_EQ(count_wrong_bytes(words.data(), 101, 7, 0, 1), 0U);
  for (std::size_t at = 0; at < 104; ++at) {
    reinterpret_cast<std::uint8_t*>(words.data())[at] ^= 0x10;
    EXPECT_EQ(count_wrong_bytes(words.data(), 101, 7, 0, 2) + count_wrong_bytes(words.data(), 101, 7, 1, 2),
              at + 1);
  }
}

TEST(Payload, MissingMisplacedAndForeignDataIsWrong) {
  const std::vector<std::uint64_t> words = received(16384, 7);
  EXPECT_EQ(count_wrong_bytes(std::vector<std::uint64_t>(1024).data(), 8192, 7, 0, 1), 8192U);
  EXPECT_GT(count_wrong_bytes(words.data() + 512, 8192, 7, 0, 1), 4000U);
  EXPECT_GT(count_wrong_bytes(words.data(), 8192, 8, 0, 1), 4000U);
}

}  // namespace
}  // namespace verbatim::workloads
