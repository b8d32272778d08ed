#include "emu/supervisor/journal.hpp"

#include <algorithm>

#include "emu/gpu/ptx/cache.hpp"
#include "emu/supervisor/launch/executable.hpp"

namespace verbatim::supervisor {
namespace {

namespace fs = std::filesystem;
using protocol::EntryKind;

// Returns whether the processes will inherit a readable regular file other than their standard input. They
// could read that file without opening it, and so without an entry in the journal.
bool will_children_inherit_a_file() {
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc/self/fd")) {
    const int descriptor = std::stoi(entry.path().filename());
    if (descriptor <= STDERR_FILENO) continue;
    const bool survives_exec = fcntl(descriptor, F_GETFD) == 0;
    const bool is_readable = (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_WRONLY;
    std::error_code ignored;
    if (survives_exec && is_readable && entry.is_regular_file(ignored)) return true;
  }
  return false;
}

bool is_within(std::string_view file, std::string_view folder) {
  return file.starts_with(folder) && (file.size() == folder.size() || file[folder.size()] == '/');
}

}  // namespace

Journal::Journal(const fs::path& directory, FileTracking tracking, std::uint32_t gpus_per_host)
    : path_(directory / "journal-XXXXXX"),
      file_(throw_if_failed(mkostemp(path_.data(), O_CLOEXEC), "make a file in " + directory.string())),
      tracks_files_(tracking != FileTracking::kNone),
      gpus_per_host_(gpus_per_host),
      are_all_reads_known_(tracking == FileTracking::kAll && !will_children_inherit_a_file()) {
  // A process that has switched to another user must still be able to append. Other users cannot find the
  // file, because its name is random and they cannot list the folder.
  fchmod(file_.get(), 0622);
}

// Returns whether the kernel or the simulator makes the file up, so that it is not an input of the run.
bool Journal::is_generated_file(const std::string& file) const {
  const std::string_view private_directory = std::string_view(path_).substr(0, path_.rfind('/'));
  const bool is_device = is_within(file, "/dev") && !file.starts_with("/dev/shm/");
  return is_device || is_within(file, "/proc") || is_within(file, "/sys") ||
         is_within(file, private_directory);
}

void Journal::add_file(const std::string& file, EntryKind use, std::uint64_t state) {
  if (is_generated_file(file)) return;
  if (state == protocol::kUnknownFingerprint) are_all_reads_known_ = false;
  file_states_.try_emplace({.path = file, .use = use}, state);
}

void Journal::record_file(const fs::path& file, EntryKind use) {
  if (tracks_files_) add_file(absolute(file), use, protocol::file_fingerprint(file.c_str(), use));
}

// The subfolders are recorded too, so that a PTX file that is added later counts as a change.
void Journal::record_ptx_folder(const fs::path& folder) {
  if (!tracks_files_ || file_states_.contains({.path = absolute(folder), .use = EntryKind::kOpened})) return;
  record_file(folder);
  // cmake/VerbatimCollectPtx.cmake writes this file, and the virtual GPU reads it along with the PTX.
  record_file(folder / "build-record");
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (entry->is_directory(ignored)) record_file(entry->path());
  }
  for (const fs::path& file : gpu::ptx::list_ptx_files(folder)) record_file(file);
}

// Notes a program that a job has started. If LD_PRELOAD has no effect on it, it is added to `bypasses_`.
void Journal::record_program(std::uint32_t job, const fs::path& program) {
  constexpr int kMaxNestedInterpreters = 4;  // as in Linux
  const bool is_new = programs_by_job_[job].insert(program).second;
  if (!is_new) return;
  // For a script, the libraries must be preloaded into its interpreter.
  fs::path binary = program;
  for (int depth = 0; depth < kMaxNestedInterpreters; ++depth) {
    const std::string interpreter = read_interpreter(binary);
    if (interpreter.empty()) break;
    binary = interpreter;
    record_file(binary);
  }
  std::string reason = why_preload_is_ignored(binary);
  if (!reason.empty())
    bypasses_.insert({.job = job, .program = program.filename(), .reason = std::move(reason)});
}

std::vector<ProcessExit> Journal::read_new_entries() {
  // The longest valid text is a folder's path joined to a relative path.
  constexpr std::uint64_t kMaxTextBytes = 2 * PATH_MAX;
  std::vector<ProcessExit> exits;
  protocol::EntryHeader header{};
  while (pread(file_.get(), &header, sizeof header, read_offset_) == sizeof header) {
    std::string text(std::min(header.text_size, kMaxTextBytes), '\0');
    const off_t text_offset = read_offset_ + off_t{sizeof header};
    if (pread(file_.get(), text.data(), text.size(), text_offset) != std::ssize(text)) break;
    read_offset_ = text_offset + static_cast<off_t>(header.text_size);
    switch (header.kind) {
      case EntryKind::kLookedUp:
      case EntryKind::kOpened: add_file(text, header.kind, header.value); break;
      case EntryKind::kStarted: record_program(header.job, text); break;
      case EntryKind::kStartedWithoutPreload:
        bypasses_.insert({.job = header.job,
                          .program = fs::path(text).filename(),
                          .reason = "it was started without LD_PRELOAD or the VERBATIM_ variables, as "
                                    "`env -i` does. Pass those variables on"});
        break;
      case EntryKind::kDeclaredHost: claimed_hosts_.insert({.job = header.job, .host = header.value}); break;
      case EntryKind::kDeclaredRank:
        claimed_hosts_.insert({.job = header.job, .host = header.value / gpus_per_host_});
        break;
      case EntryKind::kChildEnded:
        exits.push_back({.pid = static_cast<pid_t>(header.value >> 32),
                         .status = static_cast<int>(header.value & UINT32_MAX)});
        break;
      default: are_all_reads_known_ = false;  // kUnknownReads, or a corrupt entry
    }
  }
  return exits;
}

std::vector<FileState> Journal::files() const {
  std::vector<FileState> states;
  states.reserve(file_states_.size());
  for (const auto& [file, state] : file_states_)
    states.push_back({.path = file.path, .use = file.use, .state = state});
  return states;
}

}  // namespace verbatim::supervisor
