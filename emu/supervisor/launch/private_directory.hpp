// A run's temporary folder, which holds its socket, its journal and its sysfs trees. The folder is removed
// with this object. If the simulator is killed first, the next run removes it.
//
// Only the current user can enter the folder. Under root, other users can enter it but not list it, because
// root's programs may switch to another user.
#pragma once

#include <filesystem>

#include "emu/sim/file_descriptor.hpp"

namespace verbatim::supervisor {

class PrivateDirectory {
 public:
  PrivateDirectory();
  PrivateDirectory(const PrivateDirectory&) = delete;
  PrivateDirectory& operator=(const PrivateDirectory&) = delete;
  ~PrivateDirectory();

  const std::filesystem::path& path() const { return path_; }
  // Links or copies one of Verbatim's libraries or programs into the folder, and returns the new path. Every
  // process of the run can read that path, and it has no character that LD_PRELOAD cannot hold.
  std::filesystem::path add_installed_file(const std::filesystem::path& file) const;

 private:
  std::filesystem::path path_;
  std::filesystem::path link_in_tmpdir_;  // set only if the folder itself could not be in TMPDIR
  FileDescriptor lock_;
};

}  // namespace verbatim::supervisor
