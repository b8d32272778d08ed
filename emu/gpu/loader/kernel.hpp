// What a launch needs to know about a kernel: its parameters, its launch bounds and its use of memory. All of
// this comes from declarations, so a query such as cudaFuncGetAttributes decodes no instructions.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "emu/gpu/loader/decoded_function.hpp"
#include "emu/gpu/ptx/library.hpp"

namespace verbatim::gpu {

struct Kernel {
  // Throws ptx::Error.
  Kernel(const ptx::Library& library, const ptx::Definition& entry);

  const ptx::LaunchBounds& bounds() const { return definition.function->bounds; }

  ptx::Definition definition;
  std::string name;                // Demangled.
  std::vector<Extent> parameters;  // Their positions in the parameter buffer.
  std::uint32_t parameter_bytes = 0;

  // The fields below cover the kernel and every function that it can reach through calls.
  std::map<const ptx::Variable*, std::uint32_t> shared_offsets;
  std::uint32_t shared_bytes = 0;  // Static shared memory. Dynamic shared memory begins at this offset.
  std::uint64_t local_bytes = 0;   // The most local memory that any one of the functions declares.
};

}  // namespace verbatim::gpu
