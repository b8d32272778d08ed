// Searches PATH for a program as execvp does, for the simulator and the preload library. Nothing here
// allocates memory, so a child of vfork may use it.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstring>

namespace verbatim::protocol {

// This makes raw system calls, because the preload library replaces libc's stat and access with functions
// that record and redirect the path.
inline bool is_executable(const char* path) {
  struct stat status {};
  return syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0) == 0 && S_ISREG(status.st_mode) &&
         syscall(SYS_faccessat, AT_FDCWD, path, X_OK) == 0;
}

// Calls `is_match(path)` with each path that the program could have, until that returns true. `folders` is
// the value of PATH, or null if PATH is not set.
template <class Predicate>
void search_path(const char* name, const char* folders, Predicate is_match) {
  if (std::strchr(name, '/') != nullptr) {
    is_match(name);
    return;
  }
  std::array<char, PATH_MAX> path;
  for (const char* folder = folders != nullptr ? folders : "/bin:/usr/bin";; ++folder) {
    const auto length = static_cast<int>(std::strcspn(folder, ":"));
    // An empty entry means the current folder.
    std::snprintf(path.data(), path.size(), "%.*s%s/%s", length, folder, length == 0 ? "." : "", name);
    folder += length;
    if (is_match(path.data()) || *folder == '\0') return;
  }
}

}  // namespace verbatim::protocol
