#include "emu/supervisor/journal.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <sstream>

#include "emu/gpu/ptx/cache.hpp"

namespace verbatim::supervisor {
namespace {

namespace fs = std::filesystem;
using protocol::Entry;

constexpr int kMaxInterpreters = 4;  // as in Linux

template <class T>
bool read_at(const Descriptor& file, std::uint64_t offset, T& value) {
  return pread(file.get(), &value, sizeof value, static_cast<off_t>(offset)) == sizeof value;
}

// Empty unless it is a script.
std::string interpreter_of(const fs::path& program) {
  const Descriptor file(open(program.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  std::array<char, 256> start{};
  std::string interpreter;
  if (pread(file.get(), start.data(), start.size() - 1, 0) > 2 &&
      std::string_view(start.data()).starts_with("#!"))
    std::istringstream(start.data() + 2) >> interpreter;
  return interpreter;
}

// Whether the processes will inherit one that is open for reading, beside their standard input.
bool passes_on_a_file() {
  return std::ranges::any_of(fs::directory_iterator("/proc/self/fd"), [](const fs::directory_entry& entry) {
    const int descriptor = std::stoi(entry.path().filename());
    std::error_code closed;
    return descriptor > STDERR_FILENO && fcntl(descriptor, F_GETFD) == 0 &&
           (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_WRONLY && entry.is_regular_file(closed);
  });
}

// Why the dynamic loader would not preload anything into it; empty if it would.
std::string preload_obstacle(const fs::path& program) {
  const Descriptor file(open(program.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat status {};
  if (fstat(file.get(), &status) != 0) return {};
  Elf64_Ehdr header{};
  if (!read_at(file, 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return {};
  if (header.e_ident[EI_CLASS] != ELFCLASS64) return "it is a 32-bit program. Build it for 64 bits";
  if (((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
      ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid()))
    return "it is set-user-ID or set-group-ID. Run a copy that is not";
  for (unsigned index = 0; index < header.e_phnum; ++index) {
    if (Elf64_Phdr segment{};
        read_at(file, header.e_phoff + index * sizeof segment, segment) && segment.p_type == PT_INTERP)
      return {};
  }
  const bool is_the_loader =
      program.filename().string().starts_with("ld-linux") || program.filename() == "ld.so";
  return is_the_loader ? "" : "it is statically linked. Link it dynamically";
}

}  // namespace

// A process that has become another user can write to it, and nobody who is not told its name can find it.
Journal::Journal(const fs::path& directory, FileJournal files, std::uint32_t gpus_per_host)
    : path_(directory / "journal-XXXXXX"),
      file_(checked(mkostemp(path_.data(), O_CLOEXEC), "make a file in " + directory.string())),
      takes_files_(files != FileJournal::kNone),
      gpus_per_host_(gpus_per_host),
      files_known_(files == FileJournal::kAll && !passes_on_a_file()) {
  fchmod(file_.get(), 0622);
}

void Journal::add_file(const std::string& file, Entry use, std::uint64_t state) {
  // These are made up by the kernel or by the simulator.
  const auto is_in = [&](std::string_view folder) {
    return file.starts_with(folder) && (file.size() == folder.size() || file[folder.size()] == '/');
  };
  if (is_in("/proc") || is_in("/sys") || (is_in("/dev") && !file.starts_with("/dev/shm/")) ||
      is_in(std::string_view(path_).substr(0, path_.rfind('/'))))
    return;
  if (state == protocol::kUnknownState) files_known_ = false;
  files_.try_emplace({file, use}, state);
}

void Journal::note_file(const fs::path& file, Entry use) {
  if (takes_files_) add_file(absolute(file), use, protocol::state_of(file.c_str(), use));
}

void Journal::note_ptx(const fs::path& place) {
  if (!takes_files_ || files_.contains({absolute(place), Entry::kOpened})) return;
  note_file(place);
  note_file(place / "build-record");
  std::error_code error;
  for (fs::recursive_directory_iterator entry(place, error), end; !error && entry != end;
       entry.increment(error)) {
    if (std::error_code ignored; entry->is_directory(ignored)) note_file(entry->path());
  }
  for (const fs::path& file : gpu::ptx::ptx_files(place)) note_file(file);
}

void Journal::note_program(std::uint32_t job, const fs::path& program) {
  if (!programs_.emplace(job, program).second) return;
  fs::path binary = program;
  for (int depth = 0; depth < kMaxInterpreters && !interpreter_of(binary).empty(); ++depth)
    note_file(binary = interpreter_of(binary));
  if (std::string reason = preload_obstacle(binary); !reason.empty())
    bypasses_.insert({job, program.filename(), std::move(reason)});
}

std::vector<std::pair<pid_t, int>> Journal::read() {
  std::vector<std::pair<pid_t, int>> ended;
  for (protocol::EntryHeader header{}; read_at(file_, static_cast<std::uint64_t>(read_until_), header);) {
    std::string text(std::min<std::uint64_t>(header.text_size, 2 * PATH_MAX), '\0');
    const off_t text_at = read_until_ + off_t{sizeof header};
    if (pread(file_.get(), text.data(), text.size(), text_at) != std::ssize(text)) break;
    read_until_ = text_at + static_cast<off_t>(header.text_size);
    switch (header.kind) {
      case Entry::kLookedUp:
      case Entry::kOpened: add_file(text, header.kind, header.value); break;
      case Entry::kStarted: note_program(header.job, text); break;
      case Entry::kStartedBare:
        bypasses_.insert(
            {header.job, fs::path(text).filename(),
             "it was started without LD_PRELOAD or the VERBATIM_ variables, as by `env -i`. Pass them on"});
        break;
      case Entry::kOnHost: hosts_.emplace(header.job, header.value); break;
      case Entry::kOfRank: hosts_.emplace(header.job, header.value / gpus_per_host_); break;
      case Entry::kEnded:
        ended.emplace_back(static_cast<pid_t>(header.value >> 32),
                           static_cast<int>(header.value & UINT32_MAX));
        break;
      default: files_known_ = false;
    }
  }
  return ended;
}

std::vector<FileState> Journal::files() const {
  std::vector<FileState> states;
  states.reserve(files_.size());
  for (const auto& [key, state] : files_) states.push_back({key.first, key.second, state});
  return states;
}

}  // namespace verbatim::supervisor
