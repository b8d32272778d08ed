// The PTX modules that belong to one binary, and the lookup of names among them. Verbatim never opens a
// binary's device code. Instead, the program registers each kernel with the CUDA runtime by name, and the
// Library finds the PTX that defines that name.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "emu/gpu/ptx/cache.hpp"

namespace verbatim::gpu::ptx {

// The executable or shared library that registered a kernel.
struct Binary {
  std::filesystem::path path;
  std::string build_id;  // The ELF build id, in hexadecimal.
};

// What one object file of a binary has registered with the CUDA runtime. The registration distinguishes
// static kernels of the same name in different object files.
struct Registration {
  std::uint64_t address = 0;       // Identifies the object file. See protocol::PtxRecord.
  std::vector<std::string> names;  // The object file's kernels and variables.
};

// A variable or a function, with the module that defines it. The other of the two pointers is null.
struct Definition {
  const Module* module = nullptr;
  const Variable* variable = nullptr;
  const Function* function = nullptr;
};

class Library {
 public:
  // Collects the modules in `user_folders` (the --ptx option), those embedded in the binary, and those in
  // the folder BINARY.ptx. Throws Error if BINARY.ptx comes from another build.
  Library(Cache& cache, const Binary& binary, const std::vector<std::filesystem::path>& user_folders);
  explicit Library(std::shared_ptr<const Module> module);

  // Looks up a name for host code. Throws Error if the name is undefined or ambiguous.
  Definition find(std::string_view name, const Registration& registration = {}) const;
  bool defines(std::string_view name) const { return defining_members_.contains(name); }
  // Looks up a name for device code in `user`. Another module may define the name, as with -rdc=true.
  std::optional<Definition> resolve(const Module& user, std::string_view name) const;
  // Returns the functions that an indirect call in `caller` could reach.
  const std::vector<Definition>& address_taken_functions(const Module& caller) const;
  // Returns a warning if one of the module's source files is newer than the module, and otherwise an empty
  // string. A module that is known to match the binary never gets one. That holds if it is embedded, or if
  // BINARY.ptx has a build record, which is a file with the binary's build id and a hash of each module.
  std::string staleness_warning(const Module& module) const;

 private:
  // Where a module was found, in rising order of preference. The user's folders come first in a search, so
  // that edited PTX can be tried with an unchanged binary.
  enum class Origin : std::uint8_t { kBesideBinary, kEmbedded, kUserFolder };

  struct Member {
    std::shared_ptr<const Module> module;
    Origin origin;
    std::uint64_t registration_address = 0;  // Registration::address, or 0 if it belongs to no single one.

    // A module that belongs to one registration was compiled without -rdc=true, and so exports no names to
    // the other modules.
    bool is_linkable() const { return registration_address == 0; }
  };

  // How well a module matches a registration. A greater score is better, and earlier fields weigh more.
  struct MatchScore {
    std::ptrdiff_t registered_names_defined;
    Origin origin;
    std::ptrdiff_t negated_kernel_count;  // A module with fewer other kernels is better.
    long target_preference;

    auto operator<=>(const MatchScore&) const = default;
  };

  void index_names();
  const Member& member_of(const Module& module) const;
  static MatchScore match_score(const Member& member, const Registration& registration);

  Binary binary_;
  std::vector<Member> members_;  // Sorted with the most preferred first.
  std::unordered_map<std::string_view, std::vector<std::size_t>> defining_members_;  // Indexes of members_.
  // The results of address_taken_functions(). All linkable modules share the entry whose key is null.
  mutable std::unordered_map<const Module*, std::vector<Definition>> address_taken_cache_;
  bool has_build_record_ = false;  // The folder BINARY.ptx has a build record, which has been verified.
};

// Returns a C++ name as the programmer wrote it, without its parameter list.
std::string demangle(std::string_view name);

}  // namespace verbatim::gpu::ptx
