// The PTX files that belong to one program, and the search for a kernel among them. A binary's own device
// code is never opened: the program registers each kernel by name, and that name is looked up here.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "emu/gpu/ptx/syntax.hpp"

namespace verbatim::gpu::ptx {

// Reads each file once, however many processes use it.
class Cache {
 public:
  const Module& get(const std::filesystem::path& file);

 private:
  std::map<std::filesystem::path, std::unique_ptr<Module>> modules_;
};

// The executable or shared library that registered a kernel.
struct Binary {
  std::filesystem::path path;
  std::string build_id;  // in hexadecimal
};

class Library {
 public:
  // Takes the folder BINARY.ptx if there is one, and `folders`. Throws if BINARY.ptx is stale.
  Library(Cache& cache, const Binary& binary, const std::vector<std::filesystem::path>& folders);
  explicit Library(std::vector<const Module*> modules) : modules_(std::move(modules)) {}

  // The module that defines `name`. `companions`, the other names that its source file registered, tell apart
  // static kernels of one name.
  const Module& find(std::string_view name, const std::vector<std::string>& companions) const;
  // The module that exports a function or variable to the others, as with -rdc=true; null if none does.
  const Module* exporter(std::string_view name) const;
  // A warning if the module has no build record and one of its sources is newer; otherwise empty.
  std::string staleness(const Module& module) const;

 private:
  Binary binary_;
  std::vector<const Module*> modules_;
  std::size_t named_ = 0;  // so many of the first modules come from the user's folders
  bool recorded_ = false;  // the others have a build record
};

// A C++ name as the programmer wrote it, without its parameters.
std::string demangle(std::string_view name);

// A file itself, or those in a folder and below it, in order.
std::vector<std::filesystem::path> ptx_files(const std::filesystem::path& place);

}  // namespace verbatim::gpu::ptx
