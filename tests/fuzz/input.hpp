// Turns a fuzzer's input bytes into a series of choices. After the bytes have run out every choice is 0, so
// callers put the ordinary case first.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <span>

namespace verbatim::fuzz {

class Input {
 public:
  Input() = default;
  Input(const std::uint8_t* data, std::size_t size) : unread_(data, size) {}

  bool empty() const { return unread_.empty(); }
  // Overwrites as many of the bytes as the input has left.
  void fill(std::span<std::uint8_t> bytes) {
    const std::size_t size = std::min(bytes.size(), unread_.size());
    std::copy_n(unread_.begin(), size, bytes.begin());
    unread_ = unread_.subspan(size);
  }
  template <class T = std::uint8_t>
  T read() {
    T value{};
    fill({reinterpret_cast<std::uint8_t*>(&value), sizeof value});
    return value;
  }
  // A number from 0 to bound - 1.
  std::uint32_t read_below(std::size_t bound) {
    const bool needs_two_bytes = bound > 256;
    return (needs_two_bytes ? read<std::uint16_t>() : read()) % bound;
  }
  bool read_bool() { return read_below(2) != 0; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[read_below(choices.size())];
  }

  // May overwrite a few short runs of the bytes. Random bytes rarely pass a parser's first check, so the
  // fuzzers build something well formed and then corrupt it.
  void maybe_corrupt(std::span<std::uint8_t> bytes) {
    for (int runs = pick({0, 0, 0, 0, 1, 1, 2, 6}); runs > 0 && !bytes.empty(); --runs) {
      const auto tail = bytes.subspan(read_below(bytes.size()));
      const auto run_length = pick<std::size_t>({1, 2, 4, 8});
      fill(tail.first(std::min(tail.size(), run_length)));
    }
  }

 private:
  std::span<const std::uint8_t> unread_;
};

}  // namespace verbatim::fuzz
