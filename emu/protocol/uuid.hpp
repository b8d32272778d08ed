#pragma once

#include <array>
#include <cstdint>
#include <cstdio>

namespace verbatim::protocol {

using Uuid = std::array<std::uint8_t, 16>;

// In groups of 8, 4, 4, 4 and 12 digits, after a prefix of up to 4 letters.
inline std::array<char, 48> uuid_text(const char* prefix, const Uuid& uuid) {
  std::array<char, 48> text{};
  char* end = text.data() + std::snprintf(text.data(), 5, "%s", prefix);
  for (std::size_t at = 0; at < uuid.size(); ++at)
    end += std::snprintf(end, 4, at % 2 == 0 && at >= 4 && at <= 10 ? "-%02x" : "%02x", uuid.at(at));
  return text;
}

}  // namespace verbatim::protocol
