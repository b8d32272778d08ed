#include "emu/gpu/isa/printf.hpp"

#include <fmt/printf.h>

namespace verbatim::gpu::isa {
namespace {

constexpr std::size_t kLongestString = 1 << 16;
constexpr std::size_t kLongestNumber = 4;  // digits of a width or precision

class Arguments {
 public:
  Arguments(MemoryPort& port, unsigned lane, Address next) : port_(port), lane_(lane), next_(next) {}

  template <class T>
  T take() {
    T value{};
    next_ = (next_ + sizeof(T) - 1) / sizeof(T) * sizeof(T);
    port_.load(1U << lane_, next_, std::as_writable_bytes(std::span(&value, 1)));
    next_ += sizeof(T);
    return value;
  }

  std::string convert(std::string specification) {
    for (std::size_t star = 0; (star = specification.find('*')) != std::string::npos;) {
      specification.replace(star, 1, std::to_string(take<std::int32_t>()));
    }
    for (std::size_t at = 0; at < specification.size(); ++at) {
      if (specification.find_first_not_of("0123456789", at) - at > kLongestNumber) return specification;
    }
    const char conversion = specification.back();
    if (conversion == 's') {
      const auto address = take<Address>();
      return fmt::sprintf(specification, address == 0 ? "(null)" : read_string(port_, lane_, address));
    }
    if (conversion == 'p') return fmt::sprintf(specification, std::bit_cast<const void*>(take<Address>()));
    if (std::string_view("aAeEfFgG").find(conversion) != std::string_view::npos) {
      return fmt::sprintf(specification, take<double>());
    }
    if (specification.find_first_of("lzjt") != std::string::npos)
      return fmt::sprintf(specification, take<std::int64_t>());
    return fmt::sprintf(specification, take<std::int32_t>());
  }

 private:
  MemoryPort& port_;
  unsigned lane_;
  Address next_;
};

}  // namespace

std::string read_string(MemoryPort& port, unsigned lane, Address address) {
  std::string text;
  for (std::byte letter{}; text.size() < kLongestString; text += static_cast<char>(letter)) {
    port.load(1U << lane, address + text.size(), {&letter, 1});
    if (letter == std::byte{0}) break;
  }
  return text;
}

Printed format(MemoryPort& port, unsigned lane, Address pattern, Address values) {
  const std::string text = read_string(port, lane, pattern);
  Arguments arguments(port, lane, values);
  Printed printed;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::size_t end =
        text[at] == '%' ? text.find_first_not_of("-+ #0123456789.*hlzjt", at + 1) : std::string::npos;
    if (end == std::string::npos || text[end] == '%') {
      printed.text += text[at];
      if (end != std::string::npos) at = end;
      continue;
    }
    const std::string specification = text.substr(at, end - at + 1);
    try {
      printed.text += arguments.convert(specification);
      ++printed.arguments;
    } catch (const fmt::format_error&) {
      printed.text += specification;
    }
    at = end;
  }
  return printed;
}

}  // namespace verbatim::gpu::isa
