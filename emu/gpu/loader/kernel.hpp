// What a launch must know of a kernel. It comes from the declarations alone, so asking decodes nothing.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "emu/gpu/loader/routine.hpp"
#include "emu/gpu/ptx/library.hpp"

namespace verbatim::gpu {

struct Kernel {
  // Throws ptx::Error.
  Kernel(const ptx::Library& library, const ptx::Definition& entry);

  const ptx::LaunchBounds& bounds() const { return definition.function->bounds; }

  ptx::Definition definition;
  std::string name;  // demangled
  std::vector<Extent> parameters;
  std::uint32_t parameter_bytes = 0;
  // Of the variables of all the functions that it may call.
  std::map<const ptx::Variable*, std::uint32_t> shared_offsets;
  std::uint32_t shared_bytes = 0;  // the static part; dynamic shared memory follows it
  std::uint64_t local_bytes = 0;   // of the one among those functions that has most
};

// Where a kernel's parameters lie in their buffer.
std::vector<Extent> lay_out_parameters(const ptx::Module& module, const ptx::Function& kernel);

}  // namespace verbatim::gpu
