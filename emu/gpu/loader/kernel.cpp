#include "emu/gpu/loader/kernel.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

namespace verbatim::gpu {
namespace {

std::vector<ptx::Definition> reachable_functions(const ptx::Library& library, const ptx::Definition& entry) {
  std::vector<ptx::Definition> functions{entry};
  std::set<const ptx::Function*> seen{entry.function};
  const auto add = [&](const ptx::Definition& callee) {
    if (callee.function != nullptr && seen.insert(callee.function).second) functions.push_back(callee);
  };
  bool indirect = false;
  for (std::size_t next = 0; next < functions.size();) {
    const ptx::Definition caller = functions[next++];
    for (const std::string_view name : caller.function->callees)
      add(library.resolve(*caller.module, name).value_or(ptx::Definition{}));
    if (caller.function->calls_indirectly && !std::exchange(indirect, true))
      std::ranges::for_each(library.address_taken_functions(*entry.module), add);
  }
  return functions;
}

}  // namespace

std::vector<Extent> lay_out_parameters(const ptx::Module& module, const ptx::Function& kernel) {
  std::vector<Extent> extents;
  extents.reserve(kernel.parameters.size());
  std::uint32_t used = 0;
  for (const ptx::Variable& parameter : kernel.parameters) extents.push_back(append(module, parameter, used));
  return extents;
}

Kernel::Kernel(const ptx::Library& library, const ptx::Definition& entry)
    : definition(entry), name(ptx::demangle(entry.function->name)) {
  parameters = lay_out_parameters(*entry.module, *entry.function);
  if (!parameters.empty()) parameter_bytes = parameters.back().offset + parameters.back().size;
  const auto place = [&](const ptx::Module& module, const ptx::Variable& variable) {
    if (!shared_offsets.contains(&variable))
      shared_offsets[&variable] = append(module, variable, shared_bytes).offset;
  };
  std::uint32_t dynamic_alignment = 1;
  for (const auto& [module, unused, function] : reachable_functions(library, entry)) {
    local_bytes = std::max(local_bytes, function->local_bytes);
    for (const ptx::Variable& variable : function->shared) place(*module, variable);
    for (const std::string_view operand : function->operands) {
      const auto declared = module->variables.find(operand);
      if (declared == module->variables.end() || declared->second.space != "shared") continue;
      if (declared->second.is_dynamic_shared()) {
        dynamic_alignment = std::max({dynamic_alignment, declared->second.alignment, 16U});
      } else if (const auto owner = library.resolve(*module, operand); owner && owner->variable != nullptr) {
        place(*owner->module, *owner->variable);
      }
    }
  }
  shared_bytes = align_up(shared_bytes, dynamic_alignment);
}

}  // namespace verbatim::gpu
