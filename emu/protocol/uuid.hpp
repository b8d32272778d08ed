// The UUIDs of virtual GPUs and emulated hosts, and their text form.
#pragma once

#include <array>
#include <cstdint>
#include <cstdio>

namespace verbatim::protocol {

using Uuid = std::array<std::uint8_t, 16>;

// Formats a UUID as groups of 8, 4, 4, 4 and 12 hexadecimal digits, after a prefix of up to 4 characters.
inline std::array<char, 48> uuid_text(const char* prefix, const Uuid& uuid) {
  constexpr std::size_t kMaxPrefixLength = 4;
  constexpr std::size_t kMaxByteLength = 3;  // A dash and two digits.
  std::array<char, 48> text{};
  char* end = text.data() + std::snprintf(text.data(), kMaxPrefixLength + 1, "%s", prefix);
  for (std::size_t i = 0; i < uuid.size(); ++i) {
    const bool starts_group = i == 4 || i == 6 || i == 8 || i == 10;
    end += std::snprintf(end, kMaxByteLength + 1, starts_group ? "-%02x" : "%02x", uuid.at(i));
  }
  return text;
}

}  // namespace verbatim::protocol
