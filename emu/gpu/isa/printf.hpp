// The formatting for printf in a kernel. The compiler turns printf into a call to vprintf, which receives the
// addresses of the format string and of a buffer of arguments.
#pragma once

#include <cstdint>
#include <string>

#include "emu/gpu/memory/memory_port.hpp"

namespace verbatim::gpu::isa {

struct PrintfResult {
  std::string text;
  std::int32_t argument_count = 0;  // In a kernel, printf returns this and not the length of the text.
};

// Reads a NUL-terminated string as the thread in `lane` would.
std::string read_c_string(MemoryPort& port, unsigned lane, Address address);

// Formats one thread's call, reading memory as the thread in `lane` would. Each argument in the buffer is
// aligned to its own size. An invalid conversion is printed as it is written.
PrintfResult format_printf(MemoryPort& port, unsigned lane, Address format_address,
                           Address arguments_address);

}  // namespace verbatim::gpu::isa
