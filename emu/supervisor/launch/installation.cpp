#include "emu/supervisor/launch/installation.hpp"

#include <string>

#include "emu/protocol/protocol.hpp"
#include "emu/sim/file_descriptor.hpp"

namespace verbatim::supervisor {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCudaRuntimeLibrary = "libverbatim-cudart.so";

}  // namespace

Installation::Installation()
    : folder_(fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" / "verbatim") {}

fs::path Installation::require_file(const char* name) const {
  fs::path path = folder_ / name;
  throw_if_failed(access(path.c_str(), R_OK),
                  "read " + path.string() + ", which is part of Verbatim; build or install it again");
  return path;
}

fs::path Installation::rank_program() const { return require_file("verbatim-rank"); }
fs::path Installation::info_program() const { return require_file("verbatim-info"); }
fs::path Installation::reaper_program() const { return require_file("reaper"); }
fs::path Installation::toolchain_library() const { return require_file("libverbatim-toolchain.so"); }
fs::path Installation::remote_shell() const { return require_file("remote-shell"); }
fs::path Installation::audit_library() const { return require_file(protocol::kAuditLibraryName); }

bool Installation::has_cuda() const { return access((folder_ / kCudaRuntimeLibrary).c_str(), R_OK) == 0; }

std::vector<fs::path> Installation::files() const {
  std::error_code ignored;
  std::vector<fs::path> files(fs::recursive_directory_iterator(folder_, ignored), {});
  files.push_back(fs::read_symlink("/proc/self/exe"));
  return files;
}

std::vector<fs::path> Installation::preloads(PreloadOptions options) const {
  std::vector<fs::path> libraries;
  if (options.simulates_clocks) libraries.push_back(require_file("libverbatim-clock.so"));
  libraries.push_back(require_file(protocol::kPreloadLibraryName));
  if (!options.emulates_gpus) libraries.push_back(require_file("libverbatim-real-gpu.so"));
  if (!options.emulates_gpus || !has_cuda()) return libraries;
  // The -link libraries are empty. They answer to the unversioned names, such as libcuda.so, which programs
  // pass to dlopen.
  for (const char* name :
       {kCudaRuntimeLibrary, "libverbatim-cuda.so", "libverbatim-nvml.so", "libverbatim-cudart-link.so",
        "libverbatim-cuda-link.so", "libverbatim-nvml-link.so"})
    libraries.push_back(require_file(name));
  return libraries;
}

}  // namespace verbatim::supervisor
