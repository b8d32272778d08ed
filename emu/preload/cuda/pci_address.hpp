#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <optional>

namespace verbatim::preload {

// The bus of an address that a virtual GPU could have. CUDA and NVML accept domain:bus:device.function, and
// the same without its domain or without its function.
inline std::optional<int> pci_bus_of(const char* text) {
  const auto field = [&](char ending) {
    char* end = nullptr;
    const long value = std::strtol(text, &end, 16);
    const bool whole = end != text && (*end == ending || *end == '\0');
    text = *end != '\0' ? end + 1 : end;
    return whole ? value : -1;
  };
  if (std::count(text, text + std::strlen(text), ':') == 2 && field(':') != 0) return std::nullopt;
  const long bus = field(':');
  if (bus < 0 || bus > 0xff || field('.') != 0 || (*text != '\0' && field('\0') != 0)) return std::nullopt;
  return static_cast<int>(bus);
}

}  // namespace verbatim::preload
