// Two ranks with one queue between them, for the cases that run on host threads and those that run in
// kernels. Rank 0 sends numbered words to rank 1, each with a signal.
#pragma once

#include <vector>

#include "core/gdaki.hpp"
#include "device/gdaki.hpp"
#include "tests/programs/cases.hpp"

namespace verbatim::test {

inline constexpr std::uint64_t kWordBytes = sizeof(std::uint64_t);

GDAKI_INLINE std::uint64_t expected_word(std::uint64_t index) { return 3 * index; }

// One rank's half of the pair. Word 0 of its buffer is the signal, and `word_count` data words follow.
struct Pair {
  Pair(gdaki::Location location, std::size_t word_count, std::uint32_t depth)
      : buffer(device, location, kWordBytes * (word_count + 1)), queue(device, location, {.depth = depth}) {
    const std::uint32_t peer = 1 - world.rank();
    queue.connect(world.all_gather(queue.endpoint()).at(peer));
    remote = world.all_gather(buffer.remote()).at(peer);
  }

  bool is_sender() const { return world.rank() == 0; }
  std::uint64_t* words() const { return buffer.data<std::uint64_t>(); }

  // Checks that every word has arrived, and that the signal has counted them all.
  void check_received() const {
    std::vector<std::uint64_t> received(buffer.size() / kWordBytes);
    buffer.read(0, received.data(), buffer.size());
    CHECK(received[0] == received.size() - 1);
    for (std::size_t index = 1; index < received.size(); ++index)
      CHECK(received[index] == expected_word(index));
  }

  gdaki::Bootstrap world;
  gdaki::Device device;
  gdaki::Buffer buffer;
  gdaki::Queue queue;
  gdaki::RemoteAddress remote{};
};

// Sends one worker's share of `word_count` words, each with a signal, and then flushes.
GDAKI_INLINE gdaki::Status send_words(gdaki::QueuePair& qp, std::uint64_t* words, gdaki::LocalAddress local,
                                      gdaki::RemoteAddress remote, std::uint64_t word_count, unsigned worker,
                                      unsigned worker_count) {
  for (std::uint64_t index = 1 + worker; index <= word_count; index += worker_count) {
    words[index] = expected_word(index);
    const std::uint64_t offset = kWordBytes * index;
    const gdaki::Status status = gdaki::put_signal(qp, remote + offset, local + offset, kWordBytes, remote);
    if (status != gdaki::Status::kOk) return status;
  }
  return gdaki::flush(qp);
}

}  // namespace verbatim::test
