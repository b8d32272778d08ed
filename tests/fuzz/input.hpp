// A fuzzer's input as a series of choices. Once it has run out, each is 0, which picks the ordinary case.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <span>

namespace verbatim::fuzz {

class Input {
 public:
  Input() = default;
  Input(const std::uint8_t* data, std::size_t size) : rest_(data, size) {}

  bool empty() const { return rest_.empty(); }
  void fill(std::span<std::uint8_t> bytes) {
    const std::size_t size = std::min(bytes.size(), rest_.size());
    std::copy_n(rest_.begin(), size, bytes.begin());
    rest_ = rest_.subspan(size);
  }
  template <class T = std::uint8_t>
  T read() {
    T value{};
    fill({reinterpret_cast<std::uint8_t*>(&value), sizeof value});
    return value;
  }
  std::uint32_t read_below(std::size_t count) {
    return (count > 256 ? read<std::uint16_t>() : read()) % count;
  }
  bool read_bool() { return read_below(2) != 0; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[read_below(choices.size())];
  }

  // Random bytes rarely get past the first check, so the binary targets spoil something well formed instead.
  void maybe_corrupt(std::span<std::uint8_t> bytes) {
    for (int count = pick({0, 0, 0, 0, 1, 1, 2, 6}); count > 0 && !bytes.empty(); --count) {
      const auto rest = bytes.subspan(read_below(bytes.size()));
      fill(rest.first(std::min(rest.size(), pick<std::size_t>({1, 2, 4, 8}))));
    }
  }

 private:
  std::span<const std::uint8_t> rest_;
};

}  // namespace verbatim::fuzz
