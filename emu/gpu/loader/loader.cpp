#include "emu/gpu/loader/loader.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "emu/gpu/gpu.hpp"
#include "emu/gpu/loader/translator.hpp"

namespace verbatim::gpu {
namespace {

// A function, or a name that no module defines, has no memory, and gets a made-up address: a placeholder.
// Placeholders are far apart, so that the address of a field of an undefined variable still identifies the
// variable. The distance is arbitrary.
constexpr Address kPlaceholderSpacing = 4096;

}  // namespace

LoadedKernel::LoadedKernel(Loader& loader, const ptx::Definition& entry)
    : Kernel(loader.library(), entry), loader_(loader) {}

LinkedFunction& LoadedKernel::link(const ptx::Definition& function) {
  if (const auto known = linked_functions_.find(function.function); known != linked_functions_.end())
    return known->second;
  LinkedFunction linked{.decoded =
                            &decode_function(*function.module, *function.function, loader_.gpu().profile())};
  for (const SymbolReference& reference : linked.decoded->references)
    linked.addresses.emplace_back().fill(resolve_address(*function.module, reference));
  return linked_functions_.emplace(function.function, std::move(linked)).first->second;
}

// The address of a .shared variable is its offset in the block's shared memory.
Address LoadedKernel::resolve_address(const ptx::Module& module, const SymbolReference& reference) const {
  if (reference.own_shared_variable != nullptr)
    return shared_offset_of(module, reference.own_shared_variable, reference.name);
  const auto declared = module.variables.find(reference.name);
  const bool is_shared = declared != module.variables.end() && declared->second.space == "shared";
  // Dynamic shared memory begins where the kernel's static shared memory ends.
  if (is_shared && declared->second.is_dynamic_shared()) return shared_bytes;
  const std::optional<ptx::Definition> defined = loader_.library().resolve(module, reference.name);
  if (is_shared) return shared_offset_of(module, defined ? defined->variable : nullptr, reference.name);
  return defined ? loader_.address_of(*defined) : loader_.address_of_undefined(reference.name);
}

Address LoadedKernel::shared_offset_of(const ptx::Module& module, const ptx::Variable* variable,
                                       std::string_view variable_name) const {
  const auto offset = shared_offsets.find(variable);
  if (offset == shared_offsets.end()) {
    throw ptx::Error(fmt::format("{}: the shared variable {} is in none of the PTX files that {} may use.",
                                 module.path, ptx::demangle(variable_name), name));
  }
  return offset->second;
}

Loader::~Loader() {
  for (const auto& [variable, address] : variable_addresses_) memory_.free(address);
}

std::shared_ptr<LoadedKernel> Loader::load_kernel(const ptx::Definition& definition) {
  LoadedKernel& loaded = kernels_.try_emplace(definition.function, *this, definition).first->second;
  return {shared_from_this(), &loaded};
}

Address Loader::find_or_add_placeholder(const void* key, const Placeholder& placeholder) {
  const Address next_address =
      to_generic_address(Window::kFunctions, kPlaceholderSpacing * placeholders_.size());
  const auto [entry, is_new] = placeholder_addresses_.try_emplace(key, next_address);
  if (is_new) placeholders_.push_back(placeholder);
  return entry->second;
}

const Loader::Placeholder* Loader::placeholder_at(Address address) const {
  const Address index = offset_in_window(address) / kPlaceholderSpacing;
  if (window_of(address) != Window::kFunctions || index >= placeholders_.size()) return nullptr;
  return &placeholders_[index];
}

Address Loader::address_of_undefined(std::string_view name) {
  // The name is interned in the function that uses it, so the address of its characters can serve as the key.
  return find_or_add_placeholder(name.data(), {.undefined_name = name});
}

const ptx::Definition* Loader::function_at(Address address) const {
  if (address % kPlaceholderSpacing != 0) return nullptr;
  const Placeholder* placeholder = placeholder_at(address);
  if (placeholder == nullptr || placeholder->function.function == nullptr) return nullptr;
  return &placeholder->function;
}

std::string_view Loader::undefined_name_at(Address address) const {
  const Placeholder* placeholder = placeholder_at(address);
  return placeholder != nullptr ? placeholder->undefined_name : std::string_view();
}

// An initializer can point to another variable, and such a chain can have any length. The variables are
// therefore loaded from a work list, and not by recursion.
Address Loader::address_of(const ptx::Definition& definition) {
  std::vector<ptx::Definition> new_variables;
  const Address address = assign_address(definition, new_variables);
  try {
    for (std::size_t index = 0; index < new_variables.size(); ++index)
      initialize_variable(new_variables[index], new_variables);
  } catch (const ptx::Error&) {
    // Unload all the new variables, so that a later kernel cannot find one that is uninitialized.
    for (const ptx::Definition& loaded : new_variables)
      memory_.free(variable_addresses_.extract(loaded.variable).mapped());
    throw;
  }
  return address;
}

Address Loader::assign_address(const ptx::Definition& definition,
                               std::vector<ptx::Definition>& new_variables) {
  if (definition.function != nullptr)
    return find_or_add_placeholder(definition.function, {.function = definition});
  const ptx::Variable& variable = *definition.variable;
  if (const auto known = variable_addresses_.find(&variable); known != variable_addresses_.end())
    return known->second;
  const Mapping* mapping = memory_.allocate(gpu_, std::max<std::uint64_t>(variable.size, 1),
                                            Mapping::Kind::kInternal, context_id_);
  if (mapping == nullptr)
    throw OutOfMemory(fmt::format("{} does not fit in GPU memory.", ptx::demangle(variable.name)));
  new_variables.push_back(definition);
  variable_addresses_[&variable] = mapping->address;
  return mapping->address;
}

// `definition` is a copy, because the caller's is an element of `new_variables`, which may grow.
void Loader::initialize_variable(ptx::Definition definition, std::vector<ptx::Definition>& new_variables) {
  const ptx::Variable& variable = *definition.variable;
  const auto evaluate = [&](const ptx::Operand& operand) {
    if (operand.kind != ptx::Operand::Kind::kName) return literal_bits(operand, variable.type);
    const auto pointee = library_->resolve(*definition.module, operand.name);
    if (!pointee) {
      throw ptx::Error(fmt::format("{}: {} is not defined in any PTX file.", definition.module->path,
                                   ptx::demangle(operand.name)));
    }
    return assign_address(*pointee, new_variables) + operand.value;
  };
  Address address = variable_addresses_.at(&variable);
  for (const ptx::Operand& element : variable.initializer) {
    std::uint64_t value = evaluate(element);
    // The form 0xFF00(name) selects the bits of an address that are under the mask.
    if (!element.items.empty() && value != 0) {
      const std::uint64_t mask = value;
      value = (evaluate(element.items[0]) & mask) >> std::countr_zero(mask);
    }
    const std::size_t size = std::min<std::size_t>(variable.element_bytes, sizeof value);
    // The write cannot fail, because the memory has just been allocated.
    static_cast<void>(memory_.space().write(address, std::as_bytes(std::span(&value, 1)).first(size)));
    address += variable.element_bytes;
  }
}

}  // namespace verbatim::gpu
