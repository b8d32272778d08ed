// Loads PTX modules from files, from binaries and from text. Each module is parsed once, however many
// processes use it.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "emu/gpu/ptx/syntax.hpp"

namespace verbatim::gpu::ptx {

// The PTX of one object file, which `verbatim build` has stored in a binary.
struct EmbeddedModule {
  std::shared_ptr<const Module> module;
  std::uint64_t registration_address;  // Identifies the object file. See protocol::PtxRecord.
};

// The methods throw Error. A file that is rewritten during a run is treated as a different file.
class Cache {
 public:
  std::shared_ptr<const Module> file(const std::filesystem::path& path);
  // Reads only the ELF section that holds PTX text, never the binary's device code.
  const std::vector<EmbeddedModule>& load_embedded(const std::filesystem::path& binary);
  // Loads PTX that a program passes to the driver. The module stays cached while any process has it loaded.
  std::shared_ptr<const Module> text(const std::string& name, std::string ptx_text);

 private:
  // The key of these two maps is a file's path together with its inode, size and modification time.
  std::map<std::string, std::shared_ptr<const Module>> modules_by_file_;
  std::map<std::string, std::vector<EmbeddedModule>> modules_by_binary_;
  std::multimap<std::size_t, std::weak_ptr<const Module>> modules_by_text_hash_;
};

// Returns `path` itself if it is a file. Otherwise returns all the .ptx files below the folder, sorted.
std::vector<std::filesystem::path> ptx_files(const std::filesystem::path& path);

}  // namespace verbatim::gpu::ptx
