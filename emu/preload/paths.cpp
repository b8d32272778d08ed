// Passes every path that a program names through Redirected. Which of these functions a program calls depends
// on the C library that it was built against, so all are covered.
#undef _FORTIFY_SOURCE  // NOLINT(bugprone-reserved-identifier): it would define some of these inline

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "emu/preload/channel.hpp"
#include "emu/preload/devices.hpp"
#include "emu/preload/real.hpp"
#include "emu/preload/redirection.hpp"

namespace verbatim::preload {
namespace {

using protocol::Entry;

std::optional<Entry> use_of(int open_flags) {
  if ((open_flags & O_ACCMODE) == O_WRONLY || (open_flags & (O_TRUNC | O_EXCL)) != 0) return std::nullopt;
  return (open_flags & O_PATH) != 0 || (open_flags & O_TMPFILE) == O_TMPFILE ? Entry::kLookedUp
                                                                             : Entry::kOpened;
}

std::optional<Entry> use_of(const char* fopen_mode) {
  const bool reads =
      fopen_mode[0] == 'r' || (fopen_mode[0] == 'a' && std::strchr(fopen_mode, '+') != nullptr);
  return reads ? std::optional(Entry::kOpened) : std::nullopt;
}

// Anybody may write to a device, though its file in the tree is the simulator's.
int access_path(int at, const char* path, int mode, int flags) {
  const Redirected redirected(path, at);
  if (redirected.device()) mode &= ~W_OK;
  return at == AT_FDCWD && flags == 0 ? VERBATIM_REAL(access)(redirected.get(), mode)
                                      : VERBATIM_REAL(faccessat)(at, redirected.get(), mode, flags);
}

template <class Open>
int open_path(int at, const char* path, int flags, Open open) {
  const Redirected redirected(path, at, use_of(flags));
  const std::optional<unsigned> device = redirected.device();
  return device ? open_device(*device, flags) : open(redirected.get());
}

// libibverbs insists on a character device with the number that sysfs gives.
template <class Status>
int as_device(int result, std::optional<unsigned> device, Status* status) {
  if (result != 0 || !device) return result;
  status->st_mode = S_IFCHR | 0666;
  constexpr unsigned kMiscMajor = 10;
  status->st_rdev = *device == protocol::kConnectionManager
                        ? makedev(kMiscMajor, 121)
                        : makedev(protocol::kUverbsMajor, protocol::kUverbsMinor + *device);
  return 0;
}

template <class Status, class Stat>
int stat_path(int at, const char* path, Status* status, Stat stat) {
  const Redirected redirected(path, at);
  return as_device(stat(redirected.get()), redirected.device(), status);
}

bool takes_mode(int flags) { return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE; }

}  // namespace
}  // namespace verbatim::preload

using namespace verbatim::preload;

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses, readability-identifier-naming):
// libc's names
#define VERBATIM_READ_MODE(mode, flags)                             \
  va_list rest;                                                     \
  va_start(rest, flags);                                            \
  const mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0; \
  va_end(rest)

// Each function twice: plain, and with the suffix 64.
#define VERBATIM_FILE_FUNCTIONS(bits)                                                                      \
  VERBATIM_EXPORT int open##bits(const char* path, int flags, ...) {                                       \
    VERBATIM_READ_MODE(mode, flags);                                                                       \
    return open_path(AT_FDCWD, path, flags,                                                                \
                     [&](const char* to) { return VERBATIM_REAL(open##bits)(to, flags, mode); });          \
  }                                                                                                        \
  VERBATIM_EXPORT int openat##bits(int at, const char* path, int flags, ...) {                             \
    VERBATIM_READ_MODE(mode, flags);                                                                       \
    return open_path(at, path, flags,                                                                      \
                     [&](const char* to) { return VERBATIM_REAL(openat##bits)(at, to, flags, mode); });    \
  }                                                                                                        \
  VERBATIM_EXPORT int __open##bits##_2(const char* path, int flags) { return open##bits(path, flags, 0); } \
  VERBATIM_EXPORT int __openat##bits##_2(int at, const char* path, int flags) {                            \
    return openat##bits(at, path, flags, 0);                                                               \
  }                                                                                                        \
  VERBATIM_EXPORT FILE* freopen##bits(const char* path, const char* mode, FILE* stream) {                  \
    return VERBATIM_REAL(freopen##bits)(Redirected(path, AT_FDCWD, use_of(mode)).get(), mode, stream);     \
  }                                                                                                        \
  VERBATIM_EXPORT FILE* fopen##bits(const char* path, const char* mode) {                                  \
    return VERBATIM_REAL(fopen##bits)(Redirected(path, AT_FDCWD, use_of(mode)).get(), mode);               \
  }                                                                                                        \
  VERBATIM_EXPORT int fstatat##bits(int at, const char* path, struct stat##bits* status, int flags) {      \
    return stat_path(at, path, status,                                                                     \
                     [&](const char* to) { return VERBATIM_REAL(fstatat##bits)(at, to, status, flags); }); \
  }                                                                                                        \
  VERBATIM_EXPORT int stat##bits(const char* path, struct stat##bits* status) {                            \
    return fstatat##bits(AT_FDCWD, path, status, 0);                                                       \
  }                                                                                                        \
  VERBATIM_EXPORT int lstat##bits(const char* path, struct stat##bits* status) {                           \
    return fstatat##bits(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);                                     \
  }                                                                                                        \
  VERBATIM_EXPORT int fstat##bits(int descriptor, struct stat##bits* status) {                             \
    const int result = VERBATIM_REAL(fstat##bits)(descriptor, status);                                     \
    return result != 0 ? result : as_device(0, device_number(status->st_dev, status->st_ino), status);     \
  }                                                                                                        \
  VERBATIM_EXPORT int __xstat##bits(int, const char* path, struct stat##bits* status) {                    \
    return stat##bits(path, status);                                                                       \
  }                                                                                                        \
  VERBATIM_EXPORT int __lxstat##bits(int, const char* path, struct stat##bits* status) {                   \
    return lstat##bits(path, status);                                                                      \
  }                                                                                                        \
  VERBATIM_EXPORT int __fxstatat##bits(int, int at, const char* path, struct stat##bits* status,           \
                                       int flags) {                                                        \
    return fstatat##bits(at, path, status, flags);                                                         \
  }                                                                                                        \
  VERBATIM_EXPORT int __fxstat##bits(int, int descriptor, struct stat##bits* status) {                     \
    return fstat##bits(descriptor, status);                                                                \
  }                                                                                                        \
  VERBATIM_EXPORT int scandir##bits(const char* path, dirent##bits*** names,                               \
                                    int (*filter)(const dirent##bits*),                                    \
                                    int (*compare)(const dirent##bits**, const dirent##bits**)) {          \
    return VERBATIM_REAL(scandir##bits)(Redirected(path, AT_FDCWD, Entry::kOpened).get(), names, filter,   \
                                        compare);                                                          \
  }

VERBATIM_FILE_FUNCTIONS()
VERBATIM_FILE_FUNCTIONS(64)

VERBATIM_EXPORT char* __realpath_chk(const char* path, char* resolved, std::size_t /*size*/) {
  return realpath(path, resolved);
}
VERBATIM_EXPORT ssize_t __readlink_chk(const char* path, char* target, std::size_t size, std::size_t room) {
  return readlink(path, target, std::min(size, room));
}
VERBATIM_EXPORT ssize_t __readlinkat_chk(int at, const char* path, char* target, std::size_t size,
                                         std::size_t room) {
  return readlinkat(at, path, target, std::min(size, room));
}
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses, readability-identifier-naming)

VERBATIM_EXPORT char* realpath(const char* path, char* resolved) {
  return as_on_host(VERBATIM_REAL(realpath)(Redirected(path).get(), resolved));
}
VERBATIM_EXPORT char* canonicalize_file_name(const char* path) { return realpath(path, nullptr); }

VERBATIM_EXPORT int chdir(const char* path) {
  const int result = VERBATIM_REAL(chdir)(Redirected(path).get());
  note_new_working_directory();
  return result;
}

VERBATIM_EXPORT DIR* opendir(const char* path) {
  return VERBATIM_REAL(opendir)(Redirected(path, AT_FDCWD, Entry::kOpened).get());
}

VERBATIM_EXPORT int access(const char* path, int mode) { return access_path(AT_FDCWD, path, mode, 0); }

VERBATIM_EXPORT int faccessat(int at, const char* path, int mode, int flags) {
  return access_path(at, path, mode, flags);
}

VERBATIM_EXPORT int euidaccess(const char* path, int mode) {
  return VERBATIM_REAL(euidaccess)(Redirected(path).get(), mode);
}
VERBATIM_EXPORT int eaccess(const char* path, int mode) { return euidaccess(path, mode); }

VERBATIM_EXPORT ssize_t readlinkat(int at, const char* path, char* target, std::size_t size) {
  return VERBATIM_REAL(readlinkat)(at, Redirected(path, at).get(), target, size);
}

VERBATIM_EXPORT ssize_t readlink(const char* path, char* target, std::size_t size) {
  return VERBATIM_REAL(readlink)(Redirected(path).get(), target, size);
}

VERBATIM_EXPORT ssize_t getxattr(const char* path, const char* name, void* value, std::size_t size) {
  return VERBATIM_REAL(getxattr)(Redirected(path).get(), name, value, size);
}

VERBATIM_EXPORT ssize_t lgetxattr(const char* path, const char* name, void* value, std::size_t size) {
  return VERBATIM_REAL(lgetxattr)(Redirected(path).get(), name, value, size);
}

VERBATIM_EXPORT int statx(int at, const char* path, int flags, unsigned mask, struct statx* status) {
  return VERBATIM_REAL(statx)(at, Redirected(path, at).get(), flags, mask, status);
}
