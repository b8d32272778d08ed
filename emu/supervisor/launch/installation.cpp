#include "emu/supervisor/launch/installation.hpp"

#include <string>

#include "emu/protocol/protocol.hpp"
#include "emu/sim/descriptor.hpp"

namespace verbatim::supervisor {
namespace {

namespace fs = std::filesystem;

constexpr const char* kRuntime = "libverbatim-cudart.so";

}  // namespace

Installation::Installation()
    : folder_(fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" / "verbatim") {}

fs::path Installation::existing(const char* name) const {
  fs::path path = folder_ / name;
  checked(access(path.c_str(), R_OK),
          "read " + path.string() + ", which is part of Verbatim; build or install it again");
  return path;
}

fs::path Installation::rank_program() const { return existing("verbatim-rank"); }
fs::path Installation::info_program() const { return existing("verbatim-info"); }
fs::path Installation::reaper_program() const { return existing("reaper"); }
fs::path Installation::toolchain_library() const { return existing("libverbatim-toolchain.so"); }
fs::path Installation::remote_shell() const { return existing("remote-shell"); }
fs::path Installation::audit_library() const { return existing(protocol::kAuditName); }

bool Installation::has_cuda() const { return access((folder_ / kRuntime).c_str(), R_OK) == 0; }

std::vector<fs::path> Installation::files() const {
  std::error_code absent;
  std::vector<fs::path> files(fs::recursive_directory_iterator(folder_, absent), {});
  files.push_back(fs::read_symlink("/proc/self/exe"));
  return files;
}

std::vector<fs::path> Installation::preloads(StandIns wanted) const {
  std::vector<fs::path> libraries{existing(protocol::kPreloadName)};
  if (wanted.clocks) libraries.insert(libraries.begin(), existing("libverbatim-clock.so"));
  if (!wanted.gpus) libraries.push_back(existing("libverbatim-real-gpu.so"));
  if (!wanted.gpus || !has_cuda()) return libraries;
  for (const char* name :
       {kRuntime, "libverbatim-cuda.so", "libverbatim-nvml.so", "libverbatim-cudart-link.so",
        "libverbatim-cuda-link.so", "libverbatim-nvml-link.so"})
    libraries.push_back(existing(name));
  return libraries;
}

}  // namespace verbatim::supervisor
