// The journal: a file to which all processes of a run append what the simulator need not answer. Writing to
// it allocates nothing and calls no hooked function, so a signal handler or a child of vfork may do so.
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

inline constexpr const char* kJournalVariable = "VERBATIM_JOURNAL";
// Set if files are to be journalled too.
inline constexpr const char* kJournalFilesVariable = "VERBATIM_JOURNAL_FILES";

enum class Entry : std::uint32_t {
  kLookedUp,      // a path, and its state
  kOpened,        // the same; for a folder, its names count too
  kStarted,       // a program's path
  kStartedBare,   // the same, with an environment that lacks the preload
  kUnknownReads,  // a process reads what will not be journalled
  kOnHost,        // a process has started whose variables name this host
  kOfRank,        // or this rank of its launcher
  kEnded,         // the process id in the upper half, and its status from waitpid in the lower
};

// The text follows.
struct EntryHeader {
  Entry kind;
  std::uint32_t job;
  std::uint64_t value;
  std::uint64_t text_size;
};

inline void append_entry(const char* journal, Entry kind, std::uint32_t job, std::uint64_t value,
                         std::string_view text = "") {
  const long file = syscall(SYS_openat, AT_FDCWD, journal, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0) return;
  EntryHeader header{kind, job, value, text.size()};
  const std::array<iovec, 2> parts{{{&header, sizeof header}, {const_cast<char*>(text.data()), text.size()}}};
  syscall(SYS_writev, file, parts.data(), parts.size());
  syscall(SYS_close, file);
}

// Of a pipe: nobody can tell whether it will give the same bytes again.
inline constexpr std::uint64_t kUnknownState = 0;

inline std::uint64_t state_of(const struct stat& status) {
  std::uint64_t state = status.st_ino;
  for (const long field : {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                           status.st_ctim.tv_sec, status.st_ctim.tv_nsec})
    state = (state ^ static_cast<std::uint64_t>(field)) * 0x100000001b3;  // FNV's prime
  return state;
}

// Differs whenever the file, or a link by that name, has been written, replaced, made or removed. No program
// can set a ctime back.
inline std::uint64_t state_of(const char* path, Entry use) {
  struct stat status {};
  const bool is_link =
      syscall(SYS_newfstatat, AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode);
  const std::uint64_t link = is_link ? state_of(status) * 3 : 0;
  if (syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0) != 0)
    return link + static_cast<std::uint64_t>(errno);
  if (S_ISFIFO(status.st_mode) && use == Entry::kOpened) return kUnknownState;
  const bool has_content = S_ISREG(status.st_mode) || (S_ISDIR(status.st_mode) && use == Entry::kOpened);
  return link + (has_content ? state_of(status) : status.st_mode);
}

// Calls `use` with the absolute form of a path that is relative to the descriptor `at`.
template <class Use>
void with_absolute_path(int at, const char* path, Use use) {
  if (path[0] == '/') return use(path);
  std::array<char, 32> link{"/proc/self/cwd"};
  if (at != AT_FDCWD) std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", at);
  std::array<char, PATH_MAX> whole;
  const long length = syscall(SYS_readlinkat, AT_FDCWD, link.data(), whole.data(), whole.size() - 1);
  if (length <= 0) return;
  std::snprintf(whole.data() + length, whole.size() - static_cast<std::size_t>(length), "/%s", path);
  use(whole.data());
}

inline void append_file(const char* journal, Entry use, int at, const char* path) {
  if (path[0] == '\0') return;
  with_absolute_path(at, path,
                     [&](const char* whole) { append_entry(journal, use, 0, state_of(whole, use), whole); });
}

}  // namespace verbatim::protocol
