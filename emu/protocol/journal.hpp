// The journal is a file to which all processes of a run append facts that need no reply: which programs they
// start, how their children end, and which files they read. The simulator reads it (emu/supervisor/). Writing
// an entry allocates no memory and calls none of the libc functions that the preload library replaces, so a
// signal handler or a child of vfork may write one.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <string_view>

namespace verbatim::protocol {

// The environment variable that holds the journal's path.
inline constexpr const char* kJournalVariable = "VERBATIM_JOURNAL";
// If this variable is set, processes also record the files that they read. A sweep (a set of runs over
// combinations of settings) uses those records to tell whether the result of an earlier run is still valid.
inline constexpr const char* kJournalFilesVariable = "VERBATIM_JOURNAL_FILES";

enum class EntryKind : std::uint32_t {
  // A path was looked up, as by stat. The text is the path, and the value is its file_fingerprint, which is
  // defined below.
  kLookedUp,
  // The same for a file that was opened. The fingerprint of a folder then covers the names in it.
  kOpened,
  // A program was started. The text is its path.
  kStarted,
  // The same, but the program's environment lacks the preload library, so the program will not see the
  // emulated hardware.
  kStartedWithoutPreload,
  // A process reads files in a way that cannot be recorded.
  kUnknownReads,
  // A process has started, and its environment names the host that is in the value.
  kDeclaredHost,
  // A process has started, and its environment names no host. The value is the rank that a launcher such as
  // mpirun gave the process, from which the host follows.
  kDeclaredRank,
  // A child has ended. The value has its process id in the upper 32 bits, and its waitpid status in the
  // lower.
  kChildEnded,
};

// The start of each entry. The entry's text follows it.
struct EntryHeader {
  EntryKind kind;
  std::uint32_t job;  // See kJobVariable in protocol.hpp.
  std::uint64_t value;
  std::uint64_t text_size;
};

inline void append_entry(const char* journal, EntryKind kind, std::uint32_t job, std::uint64_t value,
                         std::string_view text = "") {
  const long file = syscall(SYS_openat, AT_FDCWD, journal, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0) return;
  EntryHeader header{kind, job, value, text.size()};
  const std::array<iovec, 2> parts{{{&header, sizeof header}, {const_cast<char*>(text.data()), text.size()}}};
  // One writev call keeps the entries of different processes from interleaving.
  syscall(SYS_writev, file, parts.data(), parts.size());
  syscall(SYS_close, file);
}

// The fingerprint of a pipe, since there is no telling whether a pipe will give the same bytes again.
inline constexpr std::uint64_t kUnknownFingerprint = 0;

inline std::uint64_t hash_file_status(const struct stat& status) {
  constexpr std::uint64_t kFnvPrime = 0x100000001b3;
  std::uint64_t hash = status.st_ino;
  for (const long field : {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                           status.st_ctim.tv_sec, status.st_ctim.tv_nsec})
    hash = (hash ^ static_cast<std::uint64_t>(field)) * kFnvPrime;
  return hash;
}

// Returns a path's fingerprint: a number that changes whenever the file, or a symbolic link of that name, is
// written, replaced, created or removed. It covers the ctime, which no program can set back.
inline std::uint64_t file_fingerprint(const char* path, EntryKind use) {
  struct stat status {};
  const bool is_link =
      syscall(SYS_newfstatat, AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode);
  // The two hashes are added below. The factor, an arbitrary odd number, keeps that sum from being symmetric
  // in the link and its target.
  const std::uint64_t link_hash = is_link ? hash_file_status(status) * 3 : 0;
  if (syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0) != 0)
    return link_hash + static_cast<std::uint64_t>(errno);
  if (S_ISFIFO(status.st_mode) && use == EntryKind::kOpened) return kUnknownFingerprint;
  const bool has_content = S_ISREG(status.st_mode) || (S_ISDIR(status.st_mode) && use == EntryKind::kOpened);
  return link_hash + (has_content ? hash_file_status(status) : status.st_mode);
}

// Calls `callback` with the absolute form of a path. As in openat, a relative path starts at `directory_fd`.
template <class Callback>
void with_absolute_path(int directory_fd, const char* path, Callback callback) {
  if (path[0] == '/') return callback(path);
  std::array<char, 32> link{"/proc/self/cwd"};
  if (directory_fd != AT_FDCWD) std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", directory_fd);
  std::array<char, PATH_MAX> absolute;
  const long length = syscall(SYS_readlinkat, AT_FDCWD, link.data(), absolute.data(), absolute.size() - 1);
  if (length <= 0) return;
  std::snprintf(absolute.data() + length, absolute.size() - static_cast<std::size_t>(length), "/%s", path);
  callback(absolute.data());
}

// Appends an entry for a file, with the file's present fingerprint. `use` is kLookedUp or kOpened.
inline void append_file_entry(const char* journal, EntryKind use, int directory_fd, const char* path) {
  if (path[0] == '\0') return;
  with_absolute_path(directory_fd, path, [&](const char* absolute) {
    append_entry(journal, use, /*job=*/0, file_fingerprint(absolute, use), absolute);
  });
}

}  // namespace verbatim::protocol
