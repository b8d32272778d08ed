#include "emu/gpu/loader/decoded_function.hpp"

#include <fmt/core.h>

#include "emu/gpu/ptx/library.hpp"

namespace verbatim::gpu {

ByteRange append_variable(const ptx::Module& module, const ptx::Variable& variable,
                          std::uint32_t& used_bytes) {
  const std::uint32_t offset = align_up(used_bytes, variable.alignment);
  // This function also lays out shared memory and parameters. Their limits are lower than that of local
  // memory, so no GPU could hold a total that fails this test.
  if (offset + variable.size > kMaxLocalBytes) {
    throw ptx::Error(fmt::format("{}: {} needs more {} memory than a GPU has.", module.path,
                                 ptx::demangle(variable.name), variable.space));
  }
  const auto size = static_cast<std::uint32_t>(variable.size);
  used_bytes = offset + size;
  return {.offset = offset, .size = size};
}

std::vector<SourceLine> source_lines_of(const Instruction& instruction) {
  const ptx::Module& module = *instruction.function->module;
  const std::vector<ptx::Location>& locations = instruction.function->locations;
  std::vector<SourceLine> lines;
  for (std::uint32_t index = instruction.location_index; index != 0; index = locations[index].inlined_at) {
    const ptx::Location& location = locations[index];
    const auto file = module.source_files.find(location.file);
    if (file != module.source_files.end() && location.line != 0)
      lines.push_back({.file = file->second, .line = location.line});
  }
  if (lines.empty()) lines.push_back({.file = module.path, .line = instruction.ptx_line});
  return lines;
}

}  // namespace verbatim::gpu
