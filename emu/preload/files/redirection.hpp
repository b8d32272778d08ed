// Redirects paths such as /sys/class/infiniband into the host tree. The host tree is a folder that the
// simulator keeps for each emulated host, with that host's versions of some files in /sys, /dev, /proc and
// /etc. The hooks in path_hooks.cpp pass every path through this.
#pragma once

#include <fcntl.h>

#include <array>
#include <climits>
#include <optional>

#include "emu/protocol/journal.hpp"

namespace verbatim::preload {

// The path to pass to libc in the place of the program's. If the path leads into the host tree, the
// constructor has the simulator bring the tree up to date. Any other path is recorded in the run's journal
// (emu/protocol/journal.hpp), as a file on which the result may depend.
class RedirectedPath {
 public:
  // `use` says how to record the path. It is empty if the file's content cannot affect the program, as when
  // the file is being overwritten. Only the file's folder is then recorded.
  explicit RedirectedPath(const char* path, int directory_fd = AT_FDCWD,
                          std::optional<protocol::EntryKind> use = protocol::EntryKind::kLookedUp);

  const char* get() const { return path_; }
  // The number of the emulated device that the path names, if it names one. See devices.hpp.
  std::optional<unsigned> device() const { return device_; }

 private:
  bool buffered_path_exists() const;
  void redirect_if_emulated(std::string_view name);
  void record_in_journal(int directory_fd, std::optional<protocol::EntryKind> use);

  const char* path_;
  std::optional<unsigned> device_;
  std::array<char, PATH_MAX> buffer_;
};

// Turns a path in the host tree, in place, into the path that the program would use. Any other path, or null,
// is returned unchanged.
char* strip_host_tree_prefix(char* path);
// Call this when the working directory has changed.
void forget_working_directory();

}  // namespace verbatim::preload
