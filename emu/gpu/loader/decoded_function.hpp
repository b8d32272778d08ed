// One PTX function in the form that warps execute. A decoded function contains no addresses, so all kernels
// and processes share it. LoadedKernel::link() supplies the addresses.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "emu/gpu/isa/instruction.hpp"
#include "emu/gpu/ptx/syntax.hpp"

namespace verbatim::gpu {

// CUDA's limit on the local memory of one thread.
inline constexpr std::uint32_t kMaxLocalBytes = 512 * 1024;
// The size of the widest load or store. Local memory is aligned to it.
inline constexpr std::uint32_t kMaxAccessBytes = 16;

constexpr std::uint32_t align_up(std::uint32_t value, std::uint32_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

// The position of a variable in local, shared or parameter memory.
struct Extent {
  std::uint32_t offset;
  std::uint32_t size;
};

// Places a variable after the first `used_bytes` of its state space, and increases `used_bytes`. Throws
// ptx::Error if the total is more than any GPU has.
Extent append_variable(const ptx::Module& module, const ptx::Variable& variable, std::uint32_t& used_bytes);

// The positions of a call's parameters and results in the local memory of one frame.
struct CallLayout {
  std::vector<Extent> parameters;
  std::vector<Extent> results;
};

// A variable or function whose address is known only at link time.
struct SymbolReference {
  std::string_view name;
  // Set for a .shared variable that the function itself declares. Null for a name at module scope.
  const ptx::Variable* own_shared_variable;
};

struct DecodedFunction {
  const ptx::Module* module;
  const ptx::Function* declaration;
  std::vector<Instruction> code{};
  Slot register_count = kFirstFreeRegister;
  std::vector<LaneValues> literals{};         // The contents of Bank::kLiterals.
  std::vector<SymbolReference> references{};  // One for each entry of Bank::kAddresses.

  CallLayout own_layout{};        // The function's parameters and results. Empty for a kernel.
  std::uint32_t frame_bytes = 0;  // The local memory that one call needs for each thread.
  std::uint32_t frame_alignment = kMaxAccessBytes;

  // Instruction::table_index refers to one of these three tables.
  std::vector<CallLayout> call_sites{};
  std::vector<std::vector<std::uint32_t>> branch_tables{};
  std::vector<std::string> unsupported_messages{};  // For the instructions that are not implemented.

  std::vector<ptx::Location> locations{};
  ptx::NamePool names{};  // Owns the opcodes and the names of the references.
};

struct SourceLine {
  std::string_view file;
  std::uint32_t line;
};

// Returns the CUDA source line of an instruction, followed by the lines at which that code was inlined,
// innermost first. Without line information, returns the instruction's line in the PTX file.
std::vector<SourceLine> source_of(const Instruction& instruction);

}  // namespace verbatim::gpu
