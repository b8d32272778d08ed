// Messages that are strings of bits, the most significant first: firmware commands and management datagrams.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace verbatim::kernel {

struct Field {
  std::size_t offset;
  std::size_t width;
};

// A structure at some offset within a message. Bits past the end read as 0, and writes to them are dropped.
class Bits {
 public:
  explicit Bits(std::span<std::uint8_t> bytes, std::size_t offset = 0) : bytes_(bytes), offset_(offset) {}
  Bits at(std::size_t offset) const { return Bits(bytes_, offset_ + offset); }

  template <class T = std::uint32_t>
  T get(Field field) const {
    std::uint64_t value = 0;
    for (std::size_t bit = offset_ + field.offset, end = bit + field.width; bit < end; ++bit) {
      value = value << 1 | (bit / 8 < bytes_.size() ? bytes_[bit / 8] >> (7 - bit % 8) & 1U : 0U);
    }
    return static_cast<T>(value);
  }
  // The field must still be 0.
  const Bits& set(Field field, std::uint64_t value) const {
    for (std::size_t first = offset_ + field.offset, bit = first + field.width; bit-- > first; value >>= 1) {
      if (bit / 8 < bytes_.size()) bytes_[bit / 8] |= static_cast<std::uint8_t>((value & 1) << (7 - bit % 8));
    }
    return *this;
  }
  void get_bytes(std::size_t offset, std::span<std::uint8_t> bytes) const {
    for (std::size_t at = 0; at < bytes.size(); ++at) bytes[at] = get<std::uint8_t>({offset + 8 * at, 8});
  }
  void set_bytes(std::size_t offset, std::span<const std::uint8_t> bytes) const {
    for (std::size_t at = 0; at < bytes.size(); ++at) set({offset + 8 * at, 8}, bytes[at]);
  }

 private:
  std::span<std::uint8_t> bytes_;
  std::size_t offset_;
};

}  // namespace verbatim::kernel
