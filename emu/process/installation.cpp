#include "emu/process/installation.hpp"

#include <cstdlib>
#include <string>

#include "emu/process/descriptor.hpp"

namespace verbatim::process {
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

bool Installation::has_cuda() const { return access((folder_ / kRuntime).c_str(), R_OK) == 0; }

std::vector<fs::path> Installation::preloads(StandIns wanted) const {
  std::vector<fs::path> libraries{existing("libverbatim-preload.so")};
  if (wanted.clocks) libraries.insert(libraries.begin(), existing("libverbatim-clock.so"));
  if (!wanted.gpus) libraries.push_back(existing("libverbatim-real-gpu.so"));
  if (wanted.gpus && has_cuda())
    libraries.insert(libraries.end(), {existing(kRuntime), existing("libverbatim-cuda.so")});
  return libraries;
}

PrivateDirectory::PrivateDirectory() {
  // A socket's path must be short, and LD_PRELOAD cannot hold a space or a colon.
  constexpr std::size_t kLongestParent = 72;
  const char* variable = std::getenv("TMPDIR");
  const std::string parent = variable != nullptr ? variable : "";
  const bool usable = parent.starts_with('/') && parent.size() <= kLongestParent &&
                      parent.find_first_of(" :") == std::string::npos;
  std::string name = (usable ? parent : "/tmp") + "/verbatim-XXXXXX";
  checked(mkdtemp(name.data()) != nullptr ? 0 : -1,
          "make " + name + "; set TMPDIR to a folder that you can write");
  path_ = name;
}

PrivateDirectory::~PrivateDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace verbatim::process
