// Appends this process's entries to the journal, the file in which a run's processes record which programs
// they start, how their children end and which files they read. See emu/protocol/journal.hpp.
#include "emu/preload/journal.hpp"

#include <pthread.h>

#include <cstdlib>
#include <cstring>

#include "emu/preload/environment.hpp"
#include "emu/protocol/protocol.hpp"

namespace verbatim::preload {
namespace {

using protocol::EntryKind;

// The settings are read once, at load time or earlier, because a program may clear its environment.
struct JournalSettings {
  std::array<char, 256> path{};
  bool records_files = false;
};

const JournalSettings& journal_settings() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static constinit JournalSettings settings;
  pthread_once(&once, [] {
    const char* path = std::getenv(protocol::kJournalVariable);
    std::snprintf(settings.path.data(), settings.path.size(), "%s", path != nullptr ? path : "");
    settings.records_files = path != nullptr && std::getenv(protocol::kJournalFilesVariable) != nullptr;
  });
  return settings;
}

__attribute__((constructor)) void read_journal_settings() { journal_settings(); }

// Whether the variable is set in `environment`, and its value contains `text`. An empty text matches any
// value.
bool variable_contains(char* const* environment, const char* name, const char* text) {
  const std::size_t length = std::strlen(name);
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (std::strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
      return std::strstr(*environment + length, text) != nullptr;
  }
  return false;
}

}  // namespace

void journal_file(EntryKind use, int directory_fd, const char* path) {
  if (!journal_settings().records_files) return;
  const int saved_errno = errno;
  protocol::append_file_entry(journal_settings().path.data(), use, directory_fd, path);
  errno = saved_errno;
}

void journal_program(const char* path, char* const* environment) {
  const char* journal = journal_settings().path.data();
  if (*journal == '\0') return;
  const int saved_errno = errno;
  // The run's folder is an absolute path, so any usable value of its variable contains a slash.
  const bool child_has_preload =
      variable_contains(environment, "LD_PRELOAD", protocol::kPreloadLibraryName) &&
      variable_contains(environment, protocol::kDirectoryVariable, "/");
  const EntryKind kind = child_has_preload ? EntryKind::kStarted : EntryKind::kStartedWithoutPreload;
  protocol::with_absolute_path(AT_FDCWD, path, [&](const char* absolute) {
    append_entry(journal, kind, static_cast<std::uint32_t>(job_id()), /*value=*/0, absolute);
  });
  const bool child_records_files = variable_contains(environment, protocol::kJournalVariable, journal) &&
                                   variable_contains(environment, protocol::kJournalFilesVariable, "") &&
                                   variable_contains(environment, "LD_AUDIT", protocol::kAuditLibraryName);
  if (journal_settings().records_files && !child_records_files) journal_unknown_reads();
  errno = saved_errno;
}

void journal_value(EntryKind kind, std::uint64_t value) {
  const char* journal = journal_settings().path.data();
  if (*journal == '\0') return;
  const int saved_errno = errno;
  append_entry(journal, kind, static_cast<std::uint32_t>(job_id()), value);
  errno = saved_errno;
}

void journal_unknown_reads() { journal_value(EntryKind::kUnknownReads, 0); }

void journal_child_exit(pid_t child, int status) {
  journal_value(EntryKind::kChildEnded,
                static_cast<std::uint64_t>(child) << 32 | static_cast<std::uint32_t>(status));
}

}  // namespace verbatim::preload
