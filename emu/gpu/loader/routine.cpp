#include "emu/gpu/loader/routine.hpp"

#include <fmt/core.h>

#include "emu/gpu/ptx/library.hpp"

namespace verbatim::gpu {

Extent append(const ptx::Module& module, const ptx::Variable& variable, std::uint32_t& used) {
  const std::uint32_t offset = align_up(used, variable.alignment);
  if (offset + variable.size > kMaxLocalBytes) {
    throw ptx::Error(fmt::format("{}: {} needs more {} memory than a GPU has.", module.path,
                                 ptx::demangle(variable.name), variable.space));
  }
  used = offset + static_cast<std::uint32_t>(variable.size);
  return {offset, used - offset};
}

std::vector<SourceLine> source_of(const Instruction& instruction) {
  const ptx::Module& module = *instruction.routine->module;
  const std::vector<ptx::Location>& locations = instruction.routine->locations;
  std::vector<SourceLine> lines;
  for (std::uint32_t at = instruction.location; at != 0; at = locations[at].inlined_at) {
    const auto file = module.files.find(locations[at].file);
    if (file != module.files.end() && locations[at].line != 0) {
      lines.push_back({file->second, locations[at].line});
    }
  }
  if (lines.empty()) lines.push_back({module.path, instruction.line});
  return lines;
}

}  // namespace verbatim::gpu
