// Loads the kernels and variables of a ptx::Library into one CUDA context. Each is loaded on first use, as
// with CUDA's lazy loading.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "emu/gpu/loader/kernel.hpp"
#include "emu/gpu/memory/virtual_memory.hpp"

namespace verbatim::gpu {

class Gpu;
class Loader;

// Thrown when a module's variable does not fit in the GPU's free memory.
class OutOfMemory : public ptx::Error {
 public:
  using ptx::Error::Error;
};

// A decoded function together with the addresses that its names have for one kernel in one context.
struct LinkedFunction {
  DecodedFunction* decoded;
  std::vector<LaneValues> addresses{};  // The contents of Bank::kAddresses.
};

// A kernel that has been loaded into one context, and can be launched there.
class LoadedKernel : public Kernel {
 public:
  LoadedKernel(Loader& loader, const ptx::Definition& entry);

  Loader& loader() const { return loader_; }
  // Decodes and links the kernel itself, or a function that the kernel calls, unless that has been done
  // before. Throws ptx::Error.
  LinkedFunction& link(const ptx::Definition& function);

 private:
  Address resolve_address(const ptx::Module& module, const SymbolReference& reference) const;
  Address shared_offset_of(const ptx::Module& module, const ptx::Variable* variable,
                           std::string_view variable_name) const;

  Loader& loader_;
  std::unordered_map<const ptx::Function*, LinkedFunction> linked_functions_;
};

// The methods that load something throw ptx::Error.
class Loader : public std::enable_shared_from_this<Loader> {
 public:
  // The memory of the library's variables belongs to the context `context_id`.
  Loader(std::shared_ptr<const ptx::Library> library, VirtualMemory& memory, Gpu& gpu,
         std::uint64_t context_id = 0)
      : library_(std::move(library)), memory_(memory), gpu_(gpu), context_id_(context_id) {}
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  const ptx::Library& library() const { return *library_; }
  Gpu& gpu() const { return gpu_; }

  // The returned pointer also keeps the loader alive.
  std::shared_ptr<LoadedKernel> load_kernel(const ptx::Definition& definition);
  // Returns the address of a function, or of a .global or .const variable, which is loaded if necessary.
  Address address_of(const ptx::Definition& definition);
  // Returns a placeholder address for a name that no module defines. The missing definition becomes an error
  // only when a thread uses the address.
  Address address_of_undefined(std::string_view name);

  // Returns the function that a function pointer refers to, or null if the address is not that of a function.
  const ptx::Definition* function_at(Address address) const;
  // Returns the name for which address_of_undefined() gave out this address, or an empty name if it did not.
  std::string_view undefined_name_at(Address address) const;

 private:
  // A function or an undefined name. Neither has any memory, so each gets an address in Window::kFunctions.
  struct Placeholder {
    ptx::Definition function{};
    std::string_view undefined_name{};
  };

  const Placeholder* placeholder_at(Address address) const;
  // Returns the same address for every call with the same `key`.
  Address find_or_add_placeholder(const void* key, const Placeholder& placeholder);
  // These two append each variable that they allocate to `new_variables`. The caller initializes those.
  Address assign_address(const ptx::Definition& definition, std::vector<ptx::Definition>& new_variables);
  void initialize_variable(ptx::Definition definition, std::vector<ptx::Definition>& new_variables);

  std::shared_ptr<const ptx::Library> library_;
  VirtualMemory& memory_;
  Gpu& gpu_;
  std::uint64_t context_id_;
  std::map<const ptx::Variable*, Address> variable_addresses_;
  // A deque keeps the result of function_at() valid while linking that function adds more placeholders.
  std::deque<Placeholder> placeholders_;
  std::unordered_map<const void*, Address> placeholder_addresses_;
  std::map<const ptx::Function*, LoadedKernel> kernels_;
};

}  // namespace verbatim::gpu
