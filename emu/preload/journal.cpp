#include "emu/preload/journal.hpp"

#include <pthread.h>

#include <cstdlib>
#include <cstring>

#include "emu/preload/channel.hpp"

namespace verbatim::preload {
namespace {

using protocol::Entry;

// Read once, since a program may clear its environment.
struct Journal {
  std::array<char, 256> path{};
  bool takes_files = false;
};

const Journal& journal() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static constinit Journal settings;
  pthread_once(&once, [] {
    const char* path = std::getenv(protocol::kJournalVariable);
    std::snprintf(settings.path.data(), settings.path.size(), "%s", path != nullptr ? path : "");
    settings.takes_files = path != nullptr && std::getenv(protocol::kJournalFilesVariable) != nullptr;
  });
  return settings;
}

__attribute__((constructor)) void read_journal_settings() { journal(); }

bool variable_holds(char* const* environment, const char* name, const char* text) {
  const std::size_t length = std::strlen(name);
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (std::strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
      return std::strstr(*environment + length, text) != nullptr;
  }
  return false;
}

}  // namespace

void journal_file(Entry use, int at, const char* path) {
  if (!journal().takes_files) return;
  const int saved_errno = errno;
  protocol::append_file(journal().path.data(), use, at, path);
  errno = saved_errno;
}

void journal_program(const char* path, char* const* environment) {
  const char* file = journal().path.data();
  if (*file == '\0') return;
  const int saved_errno = errno;
  const bool preloaded = variable_holds(environment, "LD_PRELOAD", protocol::kPreloadName) &&
                         variable_holds(environment, protocol::kDirectoryVariable, "/");
  protocol::with_absolute_path(AT_FDCWD, path, [&](const char* whole) {
    append_entry(file, preloaded ? Entry::kStarted : Entry::kStartedBare, job(), 0, whole);
  });
  if (journal().takes_files && !(variable_holds(environment, protocol::kJournalVariable, file) &&
                                 variable_holds(environment, protocol::kJournalFilesVariable, "") &&
                                 variable_holds(environment, "LD_AUDIT", protocol::kAuditName)))
    append_entry(file, Entry::kUnknownReads, job(), 0);
  errno = saved_errno;
}

void journal_number(Entry kind, std::uint64_t number) {
  if (journal().path[0] == '\0') return;
  const int saved_errno = errno;
  append_entry(journal().path.data(), kind, job(), number);
  errno = saved_errno;
}

void journal_end(pid_t process, int status) {
  journal_number(Entry::kEnded,
                 static_cast<std::uint64_t>(process) << 32 | static_cast<std::uint32_t>(status));
}

}  // namespace verbatim::preload
