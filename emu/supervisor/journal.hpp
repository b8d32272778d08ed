// Reads the journal, a file to which all processes of a run append facts that need no reply: their host, the
// programs they start, how their children end, and the files they read. emu/protocol/journal.hpp defines the
// format. Findings use these facts, and a sweep uses the files to decide whether a stored result is current.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "emu/protocol/journal.hpp"
#include "emu/sim/file_descriptor.hpp"
#include "emu/supervisor/process_exit.hpp"

namespace verbatim::supervisor {

// The state in which a run first found a file. A file that did not exist has a state too.
struct FileState {
  std::string path;
  protocol::EntryKind use;  // whether the file was opened, or only looked up
  std::uint64_t state;      // the result of protocol::file_fingerprint

  bool is_unchanged() const { return protocol::file_fingerprint(path.c_str(), use) == state; }
};

// A program that runs without Verbatim's preloaded libraries, and so cannot see the emulated hardware.
struct PreloadBypass {
  std::uint32_t job;
  std::string program;
  std::string reason;  // includes the remedy

  auto operator<=>(const PreloadBypass&) const = default;
};

// An emulated host on which a process of a job says that it runs. A job is one command that the simulator has
// launched, with all its descendants.
struct ClaimedHost {
  std::uint32_t job;
  std::uint64_t host;

  auto operator<=>(const ClaimedHost&) const = default;
};

// Which of the files that processes read are recorded. To see shared libraries too, each process's dynamic
// loader must load an audit library.
enum class FileTracking : std::uint8_t { kNone, kAllButLibraries, kAll };

class Journal {
 public:
  // Creates the journal in `directory`.
  Journal(const std::filesystem::path& directory, FileTracking tracking, std::uint32_t gpus_per_host);

  const std::string& path() const { return path_; }
  bool tracks_files() const { return tracks_files_; }

  // These four record what the simulator itself does on behalf of the processes.
  void record_file(const std::filesystem::path& file, protocol::EntryKind use = protocol::EntryKind::kOpened);
  void record_ptx_folder(const std::filesystem::path& folder);
  void record_program(std::uint32_t job, const std::filesystem::path& program);
  void record_unknown_reads() { are_all_reads_known_ = false; }

  // Reads what has been appended since the last call. Returns the exits that those entries report.
  std::vector<ProcessExit> read_new_entries();

  const std::set<PreloadBypass>& bypasses() const { return bypasses_; }
  const std::set<ClaimedHost>& claimed_hosts() const { return claimed_hosts_; }
  std::vector<FileState> files() const;
  // Returns whether `files()` lists everything that the run's outcome can depend on.
  bool knows_all_files() const { return are_all_reads_known_ && bypasses_.empty(); }

 private:
  struct FileUse {
    std::string path;
    protocol::EntryKind use;

    auto operator<=>(const FileUse&) const = default;
  };

  bool is_generated_file(const std::string& file) const;
  void add_file(const std::string& file, protocol::EntryKind use, std::uint64_t state);

  std::string path_;
  FileDescriptor file_;
  off_t read_offset_ = 0;
  bool tracks_files_;
  std::uint32_t gpus_per_host_;
  bool are_all_reads_known_;
  std::map<std::uint32_t, std::set<std::string>> programs_by_job_;
  std::set<PreloadBypass> bypasses_;
  std::set<ClaimedHost> claimed_hosts_;
  std::map<FileUse, std::uint64_t> file_states_;
};

}  // namespace verbatim::supervisor
