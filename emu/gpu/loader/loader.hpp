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

// A variable that does not fit in what is left of the GPU's memory.
class OutOfMemory : public ptx::Error {
 public:
  using ptx::Error::Error;
};

// A kernel in one context.
class Program : public Kernel {
 public:
  // A routine, with the addresses of what it names.
  struct Linked {
    Routine* routine;
    std::vector<Row> addresses;
  };

  Program(Loader& loader, const ptx::Definition& entry);

  Loader& loader() const { return loader_; }
  // Of the kernel itself or a function that it calls. Throws ptx::Error.
  Linked& link(const ptx::Definition& function);

 private:
  Address address_of(const ptx::Module& module, const Reference& reference) const;

  Loader& loader_;
  std::unordered_map<const ptx::Function*, Linked> linked_;
};

// Brings a library's kernels and variables into one context, each when it is first needed. Throws ptx::Error.
class Loader : public std::enable_shared_from_this<Loader> {
 public:
  Loader(std::shared_ptr<const ptx::Library> library, VirtualMemory& memory, Gpu& gpu,
         std::uint64_t context = 0)
      : library_(std::move(library)), memory_(memory), gpu_(gpu), context_(context) {}
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  const ptx::Library& library() const { return *library_; }
  Gpu& gpu() const { return gpu_; }

  // The result keeps the loader alive.
  std::shared_ptr<Program> kernel(const ptx::Definition& definition);
  // Of a function, or of a variable in global or constant memory.
  Address address_of(const ptx::Definition& definition);
  // For a name that no module defines. It is an error only when a thread uses it.
  Address address_of_missing(std::string_view name);
  // Null if there is none.
  const ptx::Definition* function_at(Address address) const;
  // Empty unless the address comes from `address_of_missing`.
  std::string_view missing_name_at(Address address) const;

 private:
  // What lies in the window of functions.
  struct Entry {
    ptx::Definition function;
    std::string_view name;
  };

  const Entry* entry_at(Address address) const;
  Address add_entry(const void* key, const Entry& entry);
  // Both add to `placed` the variables that have just got their memory, and still need their values.
  Address place(const ptx::Definition& definition, std::vector<ptx::Definition>& placed);
  void initialize(ptx::Definition definition, std::vector<ptx::Definition>& placed);

  std::shared_ptr<const ptx::Library> library_;
  VirtualMemory& memory_;
  Gpu& gpu_;
  std::uint64_t context_;
  std::map<const ptx::Variable*, Address> variables_;
  std::deque<Entry> entries_;  // linking one adds others, so none may move
  std::unordered_map<const void*, Address> entry_addresses_;
  std::map<const ptx::Function*, Program> programs_;
};

}  // namespace verbatim::gpu
