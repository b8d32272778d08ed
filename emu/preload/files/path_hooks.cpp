// Hooks every libc function that takes a path, and passes the path through RedirectedPath so that the program
// sees its emulated host's files. RedirectedPath also records other files in the run's journal
// (emu/protocol/journal.hpp). Which of these functions a program calls depends on the libc that it was built
// against, so the old and the fortified variants are covered too.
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
#include "emu/preload/files/devices.hpp"
#include "emu/preload/files/redirection.hpp"
#include "emu/preload/real.hpp"

namespace verbatim::preload {
namespace {

using protocol::EntryKind;

// Returns how an open call must be recorded in the journal, or nothing if the file's earlier content cannot
// affect the program.
std::optional<EntryKind> journal_kind_for(int open_flags) {
  const bool ignores_content = (open_flags & O_ACCMODE) == O_WRONLY || (open_flags & (O_TRUNC | O_EXCL)) != 0;
  if (ignores_content) return std::nullopt;
  const bool is_only_look_up = (open_flags & O_PATH) != 0 || (open_flags & O_TMPFILE) == O_TMPFILE;
  return is_only_look_up ? EntryKind::kLookedUp : EntryKind::kOpened;
}

std::optional<EntryKind> journal_kind_for(const char* fopen_mode) {
  const bool is_read =
      fopen_mode[0] == 'r' || (fopen_mode[0] == 'a' && std::strchr(fopen_mode, '+') != nullptr);
  return is_read ? std::optional(EntryKind::kOpened) : std::nullopt;
}

// Every user may write to an RDMA device, although the file that represents the device belongs to the
// simulator. So write permission is not checked on that file.
int access_path(int directory_fd, const char* path, int mode, int flags) {
  const RedirectedPath redirected(path, directory_fd);
  if (redirected.device()) mode &= ~W_OK;
  return directory_fd == AT_FDCWD && flags == 0
             ? VERBATIM_REAL(access)(redirected.get(), mode)
             : VERBATIM_REAL(faccessat)(directory_fd, redirected.get(), mode, flags);
}

template <class Open>
int open_path(int directory_fd, const char* path, int flags, Open open) {
  const RedirectedPath redirected(path, directory_fd, journal_kind_for(flags));
  const std::optional<unsigned> device = redirected.device();
  return device ? open_device(*device, flags) : open(redirected.get());
}

// Makes the result of a stat call describe a character device, if the file is an emulated one. libibverbs
// requires that type, and the device number that sysfs lists.
template <class Status>
int report_as_device(int result, std::optional<unsigned> device, Status* status) {
  if (result != 0 || !device) return result;
  status->st_mode = S_IFCHR | 0666;
  constexpr unsigned kMiscMajor = 10;
  constexpr unsigned kRdmaCmMinor = 121;  // Linux assigns this minor dynamically, so any value will do.
  status->st_rdev = *device == protocol::kRdmaCmDevice
                        ? makedev(kMiscMajor, kRdmaCmMinor)
                        : makedev(protocol::kUverbsMajor, protocol::kFirstUverbsMinor + *device);
  return 0;
}

template <class Status, class Stat>
int stat_path(int directory_fd, const char* path, Status* status, Stat stat) {
  const RedirectedPath redirected(path, directory_fd);
  return report_as_device(stat(redirected.get()), redirected.device(), status);
}

// Listing a folder reads its content, so the journal records the folder as opened.
RedirectedPath redirect_for_listing(const char* path) {
  return RedirectedPath(path, AT_FDCWD, EntryKind::kOpened);
}

bool has_mode_argument(int flags) { return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE; }

}  // namespace
}  // namespace verbatim::preload

using namespace verbatim::preload;

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses, readability-identifier-naming)

// Declares `mode` as the optional last argument of open.
#define VERBATIM_READ_MODE(mode, flags)                                    \
  va_list rest;                                                            \
  va_start(rest, flags);                                                   \
  const mode_t mode = has_mode_argument(flags) ? va_arg(rest, mode_t) : 0; \
  va_end(rest)

// libc has each of these functions under its plain name and with the suffix 64. The __xstat family is what
// programs built against glibc before 2.33 call, and the names that end in _2 or _chk are for
// _FORTIFY_SOURCE.
#define VERBATIM_FILE_FUNCTIONS(suffix)                                                                      \
  VERBATIM_EXPORT int open##suffix(const char* path, int flags, ...) {                                       \
    VERBATIM_READ_MODE(mode, flags);                                                                         \
    return open_path(AT_FDCWD, path, flags, [&](const char* new_path) {                                      \
      return VERBATIM_REAL(open##suffix)(new_path, flags, mode);                                             \
    });                                                                                                      \
  }                                                                                                          \
  VERBATIM_EXPORT int openat##suffix(int directory_fd, const char* path, int flags, ...) {                   \
    VERBATIM_READ_MODE(mode, flags);                                                                         \
    return open_path(directory_fd, path, flags, [&](const char* new_path) {                                  \
      return VERBATIM_REAL(openat##suffix)(directory_fd, new_path, flags, mode);                             \
    });                                                                                                      \
  }                                                                                                          \
  VERBATIM_EXPORT int __open##suffix##_2(const char* path, int flags) {                                      \
    return open##suffix(path, flags, 0);                                                                     \
  }                                                                                                          \
  VERBATIM_EXPORT int __openat##suffix##_2(int directory_fd, const char* path, int flags) {                  \
    return openat##suffix(directory_fd, path, flags, 0);                                                     \
  }                                                                                                          \
  VERBATIM_EXPORT FILE* freopen##suffix(const char* path, const char* mode, FILE* stream) {                  \
    return VERBATIM_REAL(freopen##suffix)(RedirectedPath(path, AT_FDCWD, journal_kind_for(mode)).get(),      \
                                          mode, stream);                                                     \
  }                                                                                                          \
  VERBATIM_EXPORT FILE* fopen##suffix(const char* path, const char* mode) {                                  \
    return VERBATIM_REAL(fopen##suffix)(RedirectedPath(path, AT_FDCWD, journal_kind_for(mode)).get(), mode); \
  }                                                                                                          \
  VERBATIM_EXPORT int fstatat##suffix(int directory_fd, const char* path, struct stat##suffix* status,       \
                                      int flags) {                                                           \
    return stat_path(directory_fd, path, status, [&](const char* new_path) {                                 \
      return VERBATIM_REAL(fstatat##suffix)(directory_fd, new_path, status, flags);                          \
    });                                                                                                      \
  }                                                                                                          \
  VERBATIM_EXPORT int stat##suffix(const char* path, struct stat##suffix* status) {                          \
    return fstatat##suffix(AT_FDCWD, path, status, 0);                                                       \
  }                                                                                                          \
  VERBATIM_EXPORT int lstat##suffix(const char* path, struct stat##suffix* status) {                         \
    return fstatat##suffix(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);                                     \
  }                                                                                                          \
  VERBATIM_EXPORT int fstat##suffix(int descriptor, struct stat##suffix* status) {                           \
    const int result = VERBATIM_REAL(fstat##suffix)(descriptor, status);                                     \
    return result != 0 ? result                                                                              \
                       : report_as_device(0, find_device_number(status->st_dev, status->st_ino), status);    \
  }                                                                                                          \
  VERBATIM_EXPORT int __xstat##suffix(int, const char* path, struct stat##suffix* status) {                  \
    return stat##suffix(path, status);                                                                       \
  }                                                                                                          \
  VERBATIM_EXPORT int __lxstat##suffix(int, const char* path, struct stat##suffix* status) {                 \
    return lstat##suffix(path, status);                                                                      \
  }                                                                                                          \
  VERBATIM_EXPORT int __fxstatat##suffix(int, int directory_fd, const char* path,                            \
                                         struct stat##suffix* status, int flags) {                           \
    return fstatat##suffix(directory_fd, path, status, flags);                                               \
  }                                                                                                          \
  VERBATIM_EXPORT int __fxstat##suffix(int, int descriptor, struct stat##suffix* status) {                   \
    return fstat##suffix(descriptor, status);                                                                \
  }                                                                                                          \
  VERBATIM_EXPORT int scandir##suffix(const char* path, dirent##suffix*** names,                             \
                                      int (*filter)(const dirent##suffix*),                                  \
                                      int (*compare)(const dirent##suffix**, const dirent##suffix**)) {      \
    return VERBATIM_REAL(scandir##suffix)(redirect_for_listing(path).get(), names, filter, compare);         \
  }

VERBATIM_FILE_FUNCTIONS()
VERBATIM_FILE_FUNCTIONS(64)

VERBATIM_EXPORT char* __realpath_chk(const char* path, char* resolved, std::size_t /*size*/) {
  return realpath(path, resolved);
}
VERBATIM_EXPORT ssize_t __readlink_chk(const char* path, char* target, std::size_t size,
                                       std::size_t buffer_size) {
  return readlink(path, target, std::min(size, buffer_size));
}
VERBATIM_EXPORT ssize_t __readlinkat_chk(int directory_fd, const char* path, char* target, std::size_t size,
                                         std::size_t buffer_size) {
  return readlinkat(directory_fd, path, target, std::min(size, buffer_size));
}
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses, readability-identifier-naming)

VERBATIM_EXPORT char* realpath(const char* path, char* resolved) {
  return strip_host_tree_prefix(VERBATIM_REAL(realpath)(RedirectedPath(path).get(), resolved));
}
VERBATIM_EXPORT char* canonicalize_file_name(const char* path) { return realpath(path, nullptr); }

VERBATIM_EXPORT int chdir(const char* path) {
  const int result = VERBATIM_REAL(chdir)(RedirectedPath(path).get());
  forget_working_directory();
  return result;
}

VERBATIM_EXPORT DIR* opendir(const char* path) {
  return VERBATIM_REAL(opendir)(redirect_for_listing(path).get());
}

VERBATIM_EXPORT int access(const char* path, int mode) { return access_path(AT_FDCWD, path, mode, 0); }

VERBATIM_EXPORT int faccessat(int directory_fd, const char* path, int mode, int flags) {
  return access_path(directory_fd, path, mode, flags);
}

VERBATIM_EXPORT int euidaccess(const char* path, int mode) {
  return VERBATIM_REAL(euidaccess)(RedirectedPath(path).get(), mode);
}
VERBATIM_EXPORT int eaccess(const char* path, int mode) { return euidaccess(path, mode); }

VERBATIM_EXPORT ssize_t readlinkat(int directory_fd, const char* path, char* target, std::size_t size) {
  return VERBATIM_REAL(readlinkat)(directory_fd, RedirectedPath(path, directory_fd).get(), target, size);
}

VERBATIM_EXPORT ssize_t readlink(const char* path, char* target, std::size_t size) {
  return VERBATIM_REAL(readlink)(RedirectedPath(path).get(), target, size);
}

VERBATIM_EXPORT ssize_t getxattr(const char* path, const char* name, void* value, std::size_t size) {
  return VERBATIM_REAL(getxattr)(RedirectedPath(path).get(), name, value, size);
}

VERBATIM_EXPORT ssize_t lgetxattr(const char* path, const char* name, void* value, std::size_t size) {
  return VERBATIM_REAL(lgetxattr)(RedirectedPath(path).get(), name, value, size);
}

VERBATIM_EXPORT int statx(int directory_fd, const char* path, int flags, unsigned mask,
                          struct statx* status) {
  return VERBATIM_REAL(statx)(directory_fd, RedirectedPath(path, directory_fd).get(), flags, mask, status);
}
