#include "emu/gpu/loader/loader.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "emu/gpu/gpu.hpp"
#include "emu/gpu/loader/translator.hpp"

namespace verbatim::gpu {
namespace {

// Wide, so that a field of a missing variable still leads to its name.
constexpr Address kEntrySpacing = 4096;

}  // namespace

Program::Program(Loader& loader, const ptx::Definition& entry)
    : Kernel(loader.library(), entry), loader_(loader) {}

Program::Linked& Program::link(const ptx::Definition& function) {
  if (const auto known = linked_.find(function.function); known != linked_.end()) return known->second;
  Linked linked{&routine_of(*function.module, *function.function, loader_.gpu().profile()), {}};
  for (const Reference& reference : linked.routine->references)
    linked.addresses.emplace_back().fill(address_of(*function.module, reference));
  return linked_[function.function] = std::move(linked);
}

Address Program::address_of(const ptx::Module& module, const Reference& reference) const {
  const ptx::Variable* variable = reference.own_shared;
  if (variable == nullptr) {
    const auto declared = module.variables.find(reference.name);
    if (declared != module.variables.end() && declared->second.is_dynamic_shared()) return shared_bytes;
    const std::optional<ptx::Definition> owner = loader_.library().resolve(module, reference.name);
    const bool shared = declared != module.variables.end() && declared->second.space == "shared";
    if (!shared) return owner ? loader_.address_of(*owner) : loader_.address_of_missing(reference.name);
    if (owner) variable = owner->variable;
  }
  const auto offset = shared_offsets.find(variable);
  if (offset != shared_offsets.end()) return offset->second;
  throw ptx::Error(fmt::format("{}: the shared variable {} is in none of the PTX files that {} may use.",
                               module.path, ptx::demangle(reference.name), name));
}

Loader::~Loader() {
  for (const auto& [variable, address] : variables_) memory_.free(address);
}

std::shared_ptr<Program> Loader::kernel(const ptx::Definition& definition) {
  return {shared_from_this(), &programs_.try_emplace(definition.function, *this, definition).first->second};
}

Address Loader::add_entry(const void* key, const Entry& entry) {
  const auto [known, added] =
      entry_addresses_.try_emplace(key, in_window(Window::kFunctions, kEntrySpacing * entries_.size()));
  if (added) entries_.push_back(entry);
  return known->second;
}

const Loader::Entry* Loader::entry_at(Address address) const {
  const Address index = (address & UINT32_MAX) / kEntrySpacing;
  return window_of(address) == Window::kFunctions && index < entries_.size() ? &entries_[index] : nullptr;
}

Address Loader::address_of_missing(std::string_view name) { return add_entry(name.data(), {{}, name}); }

const ptx::Definition* Loader::function_at(Address address) const {
  const Entry* entry = address % kEntrySpacing == 0 ? entry_at(address) : nullptr;
  return entry != nullptr && entry->function.function != nullptr ? &entry->function : nullptr;
}

std::string_view Loader::missing_name_at(Address address) const {
  const Entry* entry = entry_at(address);
  return entry != nullptr ? entry->name : std::string_view();
}

// A list and not recursion, since variables may point to each other in a chain of any length.
Address Loader::address_of(const ptx::Definition& definition) {
  std::vector<ptx::Definition> placed;
  const Address address = place(definition, placed);
  try {
    for (std::size_t next = 0; next < placed.size(); ++next) initialize(placed[next], placed);
  } catch (const ptx::Error&) {
    // Another kernel must not find them there without their values.
    for (const ptx::Definition& each : placed) memory_.free(variables_.extract(each.variable).mapped());
    throw;
  }
  return address;
}

Address Loader::place(const ptx::Definition& definition, std::vector<ptx::Definition>& placed) {
  if (definition.function != nullptr) return add_entry(definition.function, {definition, {}});
  if (const auto known = variables_.find(definition.variable); known != variables_.end())
    return known->second;
  const Mapping* mapping = memory_.allocate(gpu_, std::max<std::uint64_t>(definition.variable->size, 1),
                                            Mapping::Kind::kInternal, context_);
  if (mapping == nullptr)
    throw OutOfMemory(
        fmt::format("{} does not fit in GPU memory.", ptx::demangle(definition.variable->name)));
  placed.push_back(definition);
  return variables_[definition.variable] = mapping->address;
}

void Loader::initialize(ptx::Definition definition, std::vector<ptx::Definition>& placed) {
  const auto evaluate = [&](const ptx::Operand& operand) {
    if (operand.kind != ptx::Operand::Kind::kName) return literal_bits(operand, definition.variable->type);
    const auto target = library_->resolve(*definition.module, operand.name);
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
    static_cast<void>(
        memory_.space().write(address, std::as_bytes(std::span(&value, 1)).first(std::min(size, 8U))));
    address += size;
  }
}

}  // namespace verbatim::gpu
