// The PCI identity of a virtual GPU, on which the replacements for libcuda and NVML must agree.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <optional>

namespace verbatim::preload {

// The device and subsystem ids of an H100 SXM5, each with NVIDIA's vendor id in its lower half.
inline constexpr int kPciDeviceId = 0x2330'10de;
inline constexpr int kPciSubsystemId = 0x16c1'10de;

// Returns the bus number in a PCI address, or nothing if no virtual GPU could have that address: their
// domain, device and function are always 0. CUDA and NVML accept domain:bus:device.function, and also the
// same without the domain or without the function.
inline std::optional<int> parse_pci_bus(const char* text) {
  // Consumes a hexadecimal number and the separator after it. Returns -1 if either is wrong.
  const auto read_field = [&](char separator) {
    char* end = nullptr;
    const long value = std::strtol(text, &end, 16);
    const bool is_valid = end != text && (*end == separator || *end == '\0');
    text = *end != '\0' ? end + 1 : end;
    return is_valid ? value : -1;
  };
  const bool has_domain = std::count(text, text + std::strlen(text), ':') == 2;
  const long domain = has_domain ? read_field(':') : 0;
  const long bus = read_field(':');
  const long device = read_field('.');
  const long function = *text != '\0' ? read_field('\0') : 0;
  if (domain != 0 || bus < 0 || bus > 0xff || device != 0 || function != 0) return std::nullopt;
  return static_cast<int>(bus);
}

}  // namespace verbatim::preload
