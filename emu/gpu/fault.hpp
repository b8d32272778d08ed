// An error in a running kernel. As on hardware, a fault ends the kernel and all other work of its context.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "emu/gpu/loader/decoded_function.hpp"

namespace verbatim::gpu {

// An instruction throws a Fault, and its warp passes the Fault to Context::fail().
struct Fault {
  enum class Kind : std::uint8_t {
    kIllegalAddress,
    kMisalignedAddress,
    kIllegalInstruction,
    kTrap,
    kAssertion,
    kOutOfMemory,
    kUnsupported,  // The program may be correct, but needs something that Verbatim does not implement.
  };
  Kind kind;
  std::string message;
  unsigned lane;  // The lane of the faulting thread in its warp.
};

// Identifies one thread of a kernel and the instruction that the thread is at, for a report.
struct ThreadLocation {
  std::uint32_t gpu;
  std::uint32_t space_owner;  // Which launched command the process belongs to. See memory::AddressSpace.
  std::string kernel;         // The kernel's name, or a description of a copy or other stream operation.
  std::uint64_t block = 0;
  std::uint32_t thread = 0;
  std::vector<SourceLine> source_lines{};  // See source_lines_of(). Empty if no instruction is involved.
};

}  // namespace verbatim::gpu
