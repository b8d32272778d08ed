#include "emu/gpu/loader.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "emu/gpu/linker.hpp"

namespace verbatim::gpu {

const Program& Loader::kernel(const ptx::Module& module, std::string_view name) {
  const auto entry = module.functions.find(name);
  if (entry == module.functions.end() || !entry->second.kernel) {
    throw ptx::Error(fmt::format("{} is not a kernel in {}.", ptx::demangle(name), module.path));
  }
  const ptx::Function* function = &entry->second;
  if (!programs_.contains(function)) programs_[function] = Linker(*this).link({&module, nullptr, function});
  return programs_[function];
}

std::optional<Definition> Loader::resolve(const ptx::Module& from, std::string_view name) const {
  const auto look_in = [&](const ptx::Module& module) -> std::optional<Definition> {
    if (const auto function = module.functions.find(name); function != module.functions.end()) {
      return Definition{&module, nullptr, &function->second};
    }
    const auto variable = module.variables.find(name);
    if (variable == module.variables.end()) return std::nullopt;
    // An external shared array is dynamic shared memory, and has no definition.
    if (variable->second.external && variable->second.space != "shared") return std::nullopt;
    return Definition{&module, &variable->second, nullptr};
  };
  if (const auto own = look_in(from)) return own;
  const ptx::Module* other = library_.exporter(name);
  return other != nullptr ? look_in(*other) : std::nullopt;
}

// A list and not recursion, since variables may point to each other in a chain of any length.
Address Loader::address_of(const Definition& definition) {
  std::vector<Definition> placed;
  const Address address = place(definition, placed);
  try {
    for (std::size_t next = 0; next < placed.size(); ++next) initialize(placed[next], placed);
  } catch (const ptx::Error&) {
    // Another kernel must not find them there without their values.
    for (const Definition& each : placed)
      static_cast<void>(heap_.free(variables_.extract(each.variable).mapped()));
    throw;
  }
  return address;
}

Address Loader::place(const Definition& definition, std::vector<Definition>& placed) {
  if (definition.function != nullptr) {
    const auto index =
        std::ranges::find(functions_, definition.function, &Definition::function) - functions_.begin();
    if (index == std::ssize(functions_)) functions_.push_back(definition);
    return in_window(Window::kFunctions, 16 * static_cast<Address>(index));
  }
  if (const auto known = variables_.find(definition.variable); known != variables_.end())
    return known->second;
  const auto address = heap_.allocate(std::max<std::uint64_t>(definition.variable->size, 1));
  if (!address) {
    throw ptx::Error(fmt::format("{} does not fit in GPU memory.", ptx::demangle(definition.variable->name)));
  }
  variables_[definition.variable] = *address;
  placed.push_back(definition);
  return *address;
}

void Loader::initialize(Definition definition, std::vector<Definition>& placed) {
  const auto evaluate = [&](const ptx::Operand& operand) {
    if (operand.kind != ptx::Operand::Kind::kName) return literal_bits(operand, definition.variable->type);
    const auto target = resolve(*definition.module, operand.name);
    if (!target) {
      throw ptx::Error(fmt::format("{}: {} is not defined in any PTX file.", definition.module->path,
                                   ptx::demangle(operand.name)));
    }
    return place(*target, placed) + operand.value;
  };
  Address address = variables_.at(definition.variable);
  const std::uint32_t size = definition.variable->element_size;
  for (const ptx::Operand& item : definition.variable->initializer) {
    std::uint64_t value = evaluate(item);
    if (!item.items.empty() && value != 0)
      value = (evaluate(item.items[0]) & value) >> std::countr_zero(value);
    static_cast<void>(space_.write(address, std::as_bytes(std::span(&value, 1)).first(std::min(size, 8U))));
    address += size;
  }
}

}  // namespace verbatim::gpu
