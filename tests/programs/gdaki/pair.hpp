#pragma once

#include <vector>

#include "core/gdaki.hpp"
#include "device/gdaki.hpp"
#include "tests/programs/cases.hpp"

namespace verbatim::test {

// Two ranks, connected. Word 0 of each one's buffer is its signal.
struct Pair {
  Pair(gdaki::Location location, std::size_t words, std::uint32_t depth)
      : buffer(device, location, 8 * (words + 1)), queue(device, location, {.depth = depth}) {
    queue.connect(world.all_gather(queue.endpoint()).at(1 - world.rank()));
    remote = world.all_gather(buffer.remote()).at(1 - world.rank());
  }

  bool sends() const { return world.rank() == 0; }
  std::uint64_t* words() const { return buffer.data<std::uint64_t>(); }

  // The signal counts the words, and each word holds three times its index.
  void check_received() const {
    std::vector<std::uint64_t> copy(buffer.size() / 8);
    buffer.read(0, copy.data(), buffer.size());
    CHECK(copy[0] == copy.size() - 1);
    for (std::size_t index = 1; index < copy.size(); ++index) CHECK(copy[index] == 3 * index);
  }

  gdaki::Bootstrap world;
  gdaki::Device device;
  gdaki::Buffer buffer;
  gdaki::Queue queue;
  gdaki::RemoteAddress remote{};
};

// One worker's share of `count` words, each put with a signal.
GDAKI_INLINE gdaki::Status send_words(gdaki::QueuePair& qp, std::uint64_t* words, gdaki::LocalAddress local,
                                      gdaki::RemoteAddress remote, std::uint64_t count, unsigned worker,
                                      unsigned workers) {
  for (std::uint64_t index = 1 + worker; index <= count; index += workers) {
    words[index] = 3 * index;
    const gdaki::Status status = gdaki::put_signal(qp, remote + 8 * index, local + 8 * index, 8, remote);
    if (status != gdaki::Status::kOk) return status;
  }
  return gdaki::flush(qp);
}

}  // namespace verbatim::test
