// Finds a program as execvp does. It allocates nothing, so a child of vfork may use it.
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

inline bool is_executable(const char* path) {
  struct stat status {};
  return syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0) == 0 && S_ISREG(status.st_mode) &&
         syscall(SYS_faccessat, AT_FDCWD, path, X_OK) == 0;
}

// Calls `found(path)` for each place in `folders`, which is PATH or null, until it returns true.
template <class Found>
void search_path(const char* name, const char* folders, Found found) {
  if (std::strchr(name, '/') != nullptr) {
    found(name);
    return;
  }
  std::array<char, PATH_MAX> path;
  for (const char* folder = folders != nullptr ? folders : "/bin:/usr/bin";; ++folder) {
    const auto length = static_cast<int>(std::strcspn(folder, ":"));
    std::snprintf(path.data(), path.size(), "%.*s%s/%s", length, folder, length == 0 ? "." : "", name);
    folder += length;
    if (found(path.data()) || *folder == '\0') return;
  }
}

}  // namespace verbatim::protocol
