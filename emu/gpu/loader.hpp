#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "emu/gpu/heap.hpp"
#include "emu/gpu/profile.hpp"
#include "emu/gpu/program.hpp"
#include "emu/gpu/ptx/library.hpp"

namespace verbatim::gpu {

// A module-scope name, traced to the module that defines it.
struct Definition {
  const ptx::Module* module = nullptr;
  const ptx::Variable* variable = nullptr;
  const ptx::Function* function = nullptr;
};

// Brings a library's kernels and variables into one process, each when it is first needed. Throws ptx::Error.
class Loader {
 public:
  Loader(ptx::Library library, memory::AddressSpace& space, Heap& heap, const Profile& profile)
      : library_(std::move(library)), space_(space), heap_(heap), profile_(profile) {}

  const ptx::Library& library() const { return library_; }
  const Profile& profile() const { return profile_; }

  const Program& kernel(const ptx::Module& module, std::string_view name);
  std::optional<Definition> resolve(const ptx::Module& from, std::string_view name) const;
  // Of a function, or of a variable in global or constant memory.
  Address address_of(const Definition& definition);
  // The functions whose address has been taken: what an indirect call may reach.
  const std::vector<Definition>& addressed_functions() const { return functions_; }

 private:
  // Both add to `placed` the variables that have just got their memory, and still need their values.
  Address place(const Definition& definition, std::vector<Definition>& placed);
  void initialize(Definition definition, std::vector<Definition>& placed);

  ptx::Library library_;
  memory::AddressSpace& space_;
  Heap& heap_;
  const Profile& profile_;
  std::map<const ptx::Variable*, Address> variables_;
  std::vector<Definition> functions_;
  std::map<const ptx::Function*, Program> programs_;
};

}  // namespace verbatim::gpu
