// Reads and writes the fields of messages that are laid out bit by bit, with the most significant bit first.
// DEVX commands and management datagrams (MADs) both have that layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace verbatim::kernel {

// The position of a field within a structure.
struct Field {
  std::size_t offset_bits;
  std::size_t width_bits;
};

// A view of one structure within a message. The message may come from an untrusted process, so bits past its
// end read as 0 and writes to them are dropped.
class BitView {
 public:
  explicit BitView(std::span<std::uint8_t> message, std::size_t offset_bits = 0)
      : message_(message), offset_bits_(offset_bits) {}

  // Returns a view of a structure that is nested in this one.
  BitView at(std::size_t offset_bits) const { return BitView(message_, offset_bits_ + offset_bits); }

  template <class T = std::uint32_t>
  T get(Field field) const {
    const std::size_t first = offset_bits_ + field.offset_bits;
    std::uint64_t value = 0;
    for (std::size_t bit = first; bit < first + field.width_bits; ++bit)
      value = (value << 1) | (is_set(bit) ? 1U : 0U);
    return static_cast<T>(value);
  }

  // Never clears a bit, so the field must still be 0.
  void set(Field field, std::uint64_t value) const {
    const std::size_t last = offset_bits_ + field.offset_bits + field.width_bits - 1;
    for (std::size_t i = 0; i < field.width_bits; ++i, value >>= 1) {
      if ((value & 1) != 0) set_bit(last - i);
    }
  }

  void get_bytes(std::size_t offset_bits, std::span<std::uint8_t> bytes) const {
    for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = get<std::uint8_t>(byte_field(offset_bits, i));
  }

  void set_bytes(std::size_t offset_bits, std::span<const std::uint8_t> bytes) const {
    for (std::size_t i = 0; i < bytes.size(); ++i) set(byte_field(offset_bits, i), bytes[i]);
  }

 private:
  static Field byte_field(std::size_t offset_bits, std::size_t index) {
    return {.offset_bits = offset_bits + 8 * index, .width_bits = 8};
  }
  static std::uint8_t mask_of(std::size_t bit) { return static_cast<std::uint8_t>(0x80U >> (bit % 8)); }

  bool is_set(std::size_t bit) const {
    return bit / 8 < message_.size() && (message_[bit / 8] & mask_of(bit)) != 0;
  }
  void set_bit(std::size_t bit) const {
    if (bit / 8 < message_.size()) message_[bit / 8] |= mask_of(bit);
  }

  std::span<std::uint8_t> message_;
  std::size_t offset_bits_;
};

}  // namespace verbatim::kernel
