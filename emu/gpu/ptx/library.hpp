// The PTX modules that belong to one binary, and the search for a name among them. A binary's own device code
// is never opened: the program registers each kernel by name, and that name is looked up here.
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
  std::string build_id;  // in hexadecimal
};

// What one object file of a binary has told the CUDA runtime. It tells apart static kernels of one name.
struct Registration {
  std::uint64_t address = 0;       // see protocol::PtxRecord
  std::vector<std::string> names;  // of its kernels and variables
};

// A module-scope name, traced to the module that defines it.
struct Definition {
  const Module* module = nullptr;
  const Variable* variable = nullptr;
  const Function* function = nullptr;
};

class Library {
 public:
  // Takes `folders`, what is embedded in the binary, and the folder BINARY.ptx. Throws if the last is stale.
  Library(Cache& cache, const Binary& binary, const std::vector<std::filesystem::path>& folders);
  explicit Library(std::shared_ptr<const Module> module);

  // A name that the host uses. Throws unless one definition fits best.
  Definition find(std::string_view name, const Registration& registration = {}) const;
  bool defines(std::string_view name) const { return definers_.contains(name); }
  // A name that a module uses: its own, or one that another exports, as with -rdc=true.
  std::optional<Definition> resolve(const Module& from, std::string_view name) const;
  // What an indirect call from that module may reach.
  const std::vector<Definition>& address_taken_functions(const Module& from) const;
  // A warning if the module has no build record and one of its sources is newer; otherwise empty.
  std::string staleness(const Module& module) const;

 private:
  // In rising order of preference. The user's folders win, so that edited PTX can be tried against an
  // unchanged binary.
  enum class Origin : std::uint8_t { kBeside, kEmbedded, kNamed };
  struct Member {
    std::shared_ptr<const Module> module;
    Origin origin;
    std::uint64_t registration = 0;
  };

  void index();
  const Member& member_of(const Module& module) const;

  Binary binary_;
  std::vector<Member> members_;  // the preferred ones first
  std::unordered_map<std::string_view, std::vector<std::size_t>> definers_;
  // By module, or under null for all those that are linked with each other.
  mutable std::unordered_map<const Module*, std::vector<Definition>> address_taken_;
  bool recorded_ = false;  // those beside the binary have a build record
};

// A C++ name as the programmer wrote it, without its parameters.
std::string demangle(std::string_view name);

}  // namespace verbatim::gpu::ptx
