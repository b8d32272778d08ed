#include "emu/gpu/isa/printf.hpp"

#include <fmt/printf.h>

namespace verbatim::gpu::isa {
namespace {

// The format is untrusted input. These limits bound the size of one conversion's output, and their values are
// arbitrary.
constexpr std::size_t kMaxStringLength = 1 << 16;
constexpr std::size_t kMaxWidthDigits = 4;

// The flags, width, precision and length modifiers that can come between '%' and the conversion character.
constexpr const char* kSpecificationCharacters = "-+ #0123456789.*hlzjt";

// Whether the width or the precision has too many digits. `specification` ends with its conversion character,
// so every run of digits ends before the string does.
bool has_oversized_width(const std::string& specification) {
  for (std::size_t start = 0; start < specification.size(); ++start) {
    const std::size_t digits = specification.find_first_not_of("0123456789", start) - start;
    if (digits > kMaxWidthDigits) return true;
  }
  return false;
}

// Reads the arguments of one printf call in order, and formats them.
class ArgumentFormatter {
 public:
  ArgumentFormatter(MemoryPort& port, unsigned lane, Address arguments_address)
      : port_(port), lane_(lane), next_address_(arguments_address) {}

  // `specification` runs from '%' to the conversion character. Throws fmt::format_error if it is invalid.
  std::string format_next(std::string specification) {
    // Each '*' takes a width or a precision from the arguments.
    for (std::size_t star = specification.find('*'); star != std::string::npos;
         star = specification.find('*'))
      specification.replace(star, 1, std::to_string(read_argument<std::int32_t>()));
    if (has_oversized_width(specification)) return specification;

    const char conversion = specification.back();
    if (conversion == 's') {
      const auto address = read_argument<Address>();
      return fmt::sprintf(specification, address == 0 ? "(null)" : read_c_string(port_, lane_, address));
    }
    if (conversion == 'p')
      return fmt::sprintf(specification, std::bit_cast<const void*>(read_argument<Address>()));
    const bool is_floating_point = std::string_view("aAeEfFgG").find(conversion) != std::string_view::npos;
    if (is_floating_point) return fmt::sprintf(specification, read_argument<double>());
    const bool is_64_bit = specification.find_first_of("lzjt") != std::string::npos;
    if (is_64_bit) return fmt::sprintf(specification, read_argument<std::int64_t>());
    return fmt::sprintf(specification, read_argument<std::int32_t>());
  }

 private:
  template <class T>
  T read_argument() {
    const Address aligned_address = (next_address_ + sizeof(T) - 1) / sizeof(T) * sizeof(T);
    T value{};
    port_.load(lane_bit(lane_), aligned_address, std::as_writable_bytes(std::span(&value, 1)));
    next_address_ = aligned_address + sizeof(T);
    return value;
  }

  MemoryPort& port_;
  unsigned lane_;
  Address next_address_;
};

}  // namespace

std::string read_c_string(MemoryPort& port, unsigned lane, Address address) {
  std::string text;
  while (text.size() < kMaxStringLength) {
    std::byte character{};
    port.load(lane_bit(lane), address + text.size(), {&character, 1});
    if (character == std::byte{0}) break;
    text += static_cast<char>(character);
  }
  return text;
}

PrintfResult format_printf(MemoryPort& port, unsigned lane, Address format_address,
                           Address arguments_address) {
  const std::string format = read_c_string(port, lane, format_address);
  ArgumentFormatter formatter(port, lane, arguments_address);
  PrintfResult result;
  for (std::size_t index = 0; index < format.size(); ++index) {
    const std::size_t conversion_index = format[index] == '%'
                                             ? format.find_first_not_of(kSpecificationCharacters, index + 1)
                                             : std::string::npos;
    if (conversion_index == std::string::npos) {
      result.text += format[index];
      continue;
    }
    const std::string specification = format.substr(index, conversion_index - index + 1);
    index = conversion_index;
    if (specification.back() == '%') {
      result.text += '%';
      continue;
    }
    try {
      result.text += formatter.format_next(specification);
      ++result.argument_count;
    } catch (const fmt::format_error&) {
      result.text += specification;
    }
  }
  return result;
}

}  // namespace verbatim::gpu::isa
