#pragma once

#include <cstdint>
#include <string>

#include "emu/gpu/memory/memory_port.hpp"

namespace verbatim::gpu::isa {

struct Printed {
  std::string text;
  std::int32_t arguments = 0;  // what printf returns in a kernel
};

std::string read_string(MemoryPort& port, unsigned lane, Address address);
// `values` points to the arguments, each aligned to its size.
Printed format(MemoryPort& port, unsigned lane, Address pattern, Address values);

}  // namespace verbatim::gpu::isa
