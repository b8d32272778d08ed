// Reads each file of PTX once, however many processes use it.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "emu/gpu/ptx/syntax.hpp"

namespace verbatim::gpu::ptx {

// The PTX of one object file, as `verbatim build` has kept it in a binary.
struct Embedded {
  std::shared_ptr<const Module> module;
  std::uint64_t registration;  // see protocol::PtxRecord
};

// A file that is written again during a run counts as another.
class Cache {
 public:
  std::shared_ptr<const Module> file(const std::filesystem::path& path);
  // Only the section that holds PTX text is read, never the binary's device code.
  const std::vector<Embedded>& embedded_in(const std::filesystem::path& binary);
  // What a program hands over itself. It is kept while any process has it loaded.
  std::shared_ptr<const Module> text(const std::string& name, std::string text);

 private:
  std::map<std::string, std::shared_ptr<const Module>> files_;
  std::map<std::string, std::vector<Embedded>> binaries_;
  std::multimap<std::size_t, std::weak_ptr<const Module>> texts_;  // by hash
};

// A file itself, or those in a folder and below it, in order.
std::vector<std::filesystem::path> ptx_files(const std::filesystem::path& place);

}  // namespace verbatim::gpu::ptx
