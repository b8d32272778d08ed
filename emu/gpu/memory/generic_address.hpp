// PTX's generic address space. Global memory has the same addresses as in the process. Each of the other
// state spaces appears in a window of 4 GiB, above any address that a process can have. The positions of the
// windows are otherwise arbitrary.
#pragma once

#include <cstdint>

#include "emu/memory/observer.hpp"

namespace verbatim::gpu {

using memory::Address;

// The value of each enumerator is the first address of its window.
enum class Window : Address {
  kGlobal = 0,
  kShared = 0x7e00'0001'0000'0000,
  kLocal = 0x7e00'0002'0000'0000,
  kParameters = 0x7e00'0003'0000'0000,  // The parameters of the kernel.
  kFunctions = 0x7e00'0004'0000'0000,   // The values of function pointers. See Loader.
};

// For a generic address outside global memory, returns the address within its own state space.
constexpr Address offset_in_window(Address address) { return address & UINT32_MAX; }

constexpr Address to_generic_address(Window window, Address address) {
  return window == Window::kGlobal ? address : static_cast<Address>(window) | offset_in_window(address);
}

constexpr Window window_of(Address address) {
  const Address start = address & ~Address{UINT32_MAX};
  const bool is_in_window =
      start >= static_cast<Address>(Window::kShared) && start <= static_cast<Address>(Window::kFunctions);
  return is_in_window ? static_cast<Window>(start) : Window::kGlobal;
}

}  // namespace verbatim::gpu
