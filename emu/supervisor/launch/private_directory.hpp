#pragma once

#include <filesystem>

#include "emu/sim/descriptor.hpp"

namespace verbatim::supervisor {

// A run's temporary folder. It goes away with this object or, if the process is killed, when the next one is
// made. Only this user can enter it. Root's programs may become other users, who can then enter it but not
// list it.
class PrivateDirectory {
 public:
  PrivateDirectory();
  PrivateDirectory(const PrivateDirectory&) = delete;
  PrivateDirectory& operator=(const PrivateDirectory&) = delete;
  ~PrivateDirectory();

  const std::filesystem::path& path() const { return path_; }
  // Returns a path in this folder at which all processes of the run can load it, and which LD_PRELOAD can
  // hold.
  std::filesystem::path add_library(const std::filesystem::path& library) const;

 private:
  std::filesystem::path path_;
  std::filesystem::path link_;  // in TMPDIR, if the folder could not be there
  Descriptor lock_;
};

}  // namespace verbatim::supervisor
