#include "emu/gpu/loader/kernel.hpp"

#include <algorithm>
#include <set>

namespace verbatim::gpu {
namespace {

// Returns the kernel and every function that it can call, directly or not, in breadth-first order.
std::vector<ptx::Definition> find_reachable_functions(const ptx::Library& library,
                                                      const ptx::Definition& entry) {
  std::vector<ptx::Definition> functions{entry};
  std::set<const ptx::Function*> seen{entry.function};
  const auto add_if_new = [&](const ptx::Definition& callee) {
    if (callee.function != nullptr && seen.insert(callee.function).second) functions.push_back(callee);
  };
  bool has_added_indirect_callees = false;
  // NOLINTNEXTLINE(modernize-loop-convert): the vector grows during the loop.
  for (std::size_t index = 0; index < functions.size(); ++index) {
    const ptx::Definition caller = functions[index];
    for (const std::string_view name : caller.function->callees) {
      if (const auto callee = library.resolve(*caller.module, name)) add_if_new(*callee);
    }
    if (caller.function->has_indirect_calls && !has_added_indirect_callees) {
      has_added_indirect_callees = true;
      std::ranges::for_each(library.address_taken_functions(*entry.module), add_if_new);
    }
  }
  return functions;
}

}  // namespace

Kernel::Kernel(const ptx::Library& library, const ptx::Definition& entry)
    : definition(entry), name(ptx::demangle(entry.function->name)) {
  parameters.reserve(entry.function->parameters.size());
  for (const ptx::Variable& parameter : entry.function->parameters)
    parameters.push_back(append_variable(*entry.module, parameter, parameter_bytes));

  const auto place_shared = [&](const ptx::Module& module, const ptx::Variable& variable) {
    if (!shared_offsets.contains(&variable))
      shared_offsets[&variable] = append_variable(module, variable, shared_bytes).offset;
  };
  std::uint32_t dynamic_shared_alignment = 1;
  for (const ptx::Definition& reachable : find_reachable_functions(library, entry)) {
    const ptx::Module& module = *reachable.module;
    const ptx::Function& function = *reachable.function;
    local_bytes = std::max(local_bytes, function.local_bytes);
    for (const ptx::Variable& variable : function.shared_variables) place_shared(module, variable);
    for (const std::string_view referenced : function.referenced_names) {
      const auto declared = module.variables.find(referenced);
      if (declared == module.variables.end() || declared->second.space != "shared") continue;
      if (declared->second.is_dynamic_shared()) {
        dynamic_shared_alignment =
            std::max({dynamic_shared_alignment, declared->second.alignment, kMaxAccessBytes});
        continue;
      }
      const std::optional<ptx::Definition> defined = library.resolve(module, referenced);
      if (defined && defined->variable != nullptr) place_shared(*defined->module, *defined->variable);
    }
  }
  shared_bytes = align_up(shared_bytes, dynamic_shared_alignment);
}

}  // namespace verbatim::gpu
