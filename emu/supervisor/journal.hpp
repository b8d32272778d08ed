// The simulator's end of the journal: see emu/protocol/journal.hpp.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "emu/protocol/journal.hpp"
#include "emu/sim/descriptor.hpp"

namespace verbatim::supervisor {

// A file as a run first found it, even if it found none.
struct FileState {
  std::string path;
  protocol::Entry use;
  std::uint64_t state;

  bool still_holds() const { return protocol::state_of(path.c_str(), use) == state; }
};

// A program that cannot see the emulated hardware.
struct Bypass {
  std::uint32_t job;
  std::string program;
  std::string reason;  // with its remedy

  auto operator<=>(const Bypass&) const = default;
};

// Which files that the processes read are journalled. Seeing all takes an audit library in each dynamic
// loader.
enum class FileJournal : std::uint8_t { kNone, kAllButLibraries, kAll };

class Journal {
 public:
  Journal(const std::filesystem::path& directory, FileJournal files, std::uint32_t gpus_per_host);

  const std::string& path() const { return path_; }
  bool takes_files() const { return takes_files_; }
  // What the simulator itself does for the processes.
  void note_file(const std::filesystem::path& file, protocol::Entry use = protocol::Entry::kOpened);
  void note_ptx(const std::filesystem::path& place);
  void note_program(std::uint32_t job, const std::filesystem::path& program);
  void note_unknown_reads() { files_known_ = false; }

  // Takes in what has been appended. Returns the id and status of each process that has ended.
  std::vector<std::pair<pid_t, int>> read();
  const std::set<Bypass>& bypasses() const { return bypasses_; }
  // Each job and a host that one of its processes has claimed.
  const std::set<std::pair<std::uint32_t, std::uint64_t>>& hosts() const { return hosts_; }
  std::vector<FileState> files() const;
  bool knows_all_files() const { return files_known_ && bypasses_.empty(); }

 private:
  void add_file(const std::string& file, protocol::Entry use, std::uint64_t state);

  std::string path_;
  Descriptor file_;
  off_t read_until_ = 0;
  bool takes_files_;
  std::uint32_t gpus_per_host_;
  bool files_known_;
  std::set<std::pair<std::uint32_t, std::string>> programs_;
  std::set<Bypass> bypasses_;
  std::set<std::pair<std::uint32_t, std::uint64_t>> hosts_;
  std::map<std::pair<std::string, protocol::Entry>, std::uint64_t> files_;
};

}  // namespace verbatim::supervisor
