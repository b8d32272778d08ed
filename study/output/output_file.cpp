#include "study/output/output_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>

#include <array>
#include <csignal>
#include <random>

namespace verbatim::study {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kBufferBytes = 1 << 16;
constexpr mode_t kNewFileMode = 0666;  // the umask applies
constexpr mode_t kOwnerOnlyMode = 0600;

// Blocks some signals on this thread for the lifetime of the object.
class BlockedSignals {
 public:
  explicit BlockedSignals(const sigset_t& signals) { pthread_sigmask(SIG_BLOCK, &signals, &original_); }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &original_, nullptr); }

 private:
  sigset_t original_{};
};

// Signals are blocked while a temporary file has a name, so that an interrupt cannot leave that file behind.
BlockedSignals block_all_signals() {
  sigset_t all;
  sigfillset(&all);
  return BlockedSignals(all);
}

// Returns 0 or an errno. Linux reports some write errors with a fatal signal as well; `suppressed_signals`
// are blocked and discarded, so that the caller gets to report the error.
int write_all(int file, std::string_view bytes,
              std::initializer_list<int> suppressed_signals = {SIGPIPE, SIGXFSZ}) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : suppressed_signals) sigaddset(&signals, number);
  const BlockedSignals blocked(signals);
  while (!bytes.empty()) {
    const ssize_t count = ::write(file, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno == EAGAIN) {
      pollfd writable{.fd = file, .events = POLLOUT, .revents = 0};
      poll(&writable, 1, /*timeout=*/-1);
    } else if (errno != EINTR) {
      const int error = errno;
      // Discard the signal that came with the error, so that it is not delivered when it is unblocked.
      const timespec no_wait{};
      sigtimedwait(&signals, nullptr, &no_wait);
      return error;
    }
  }
  return 0;
}

// Returns 0 or an errno.
int copy_all(int source, int target) {
  std::array<char, kBufferBytes> chunk;
  off_t offset = 0;
  while (true) {
    const ssize_t count = pread(source, chunk.data(), chunk.size(), offset);
    if (count < 0) return errno;
    if (count == 0) return 0;
    if (const int error = write_all(target, {chunk.data(), static_cast<std::size_t>(count)})) return error;
    offset += count;
  }
}

// The sync is needed because NFS reports a full disk or quota only when the data leaves the client.
int copy_and_sync(int source, int target) {
  if (const int error = copy_all(source, target)) return error;
  // EINVAL means only that the target does not support syncing.
  return fdatasync(target) == 0 || errno == EINVAL ? 0 : errno;
}

[[noreturn]] void throw_write_error(int error, const std::string& what) {
  throw std::system_error(error, std::generic_category(), "cannot write " + what);
}

}  // namespace

OutputFile::OutputFile(fs::path path) : path_(std::move(path)) {
  try {
    destination_ = resolve_destination(path_);
  } catch (const std::system_error& error) {
    throw_write_error(error.code().value(), path_);
  }
  const std::string action = "write " + path_.string();
  const fs::file_status old_status = status(destination_.path);
  if (destination_.descriptor) {
    file_ = FileDescriptor(throw_if_failed(fcntl(*destination_.descriptor, F_DUPFD_CLOEXEC, 0), action));
  } else if (exists(old_status) && !is_regular_file(old_status)) {
    file_ = FileDescriptor(
        throw_if_failed(open(destination_.path.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC), action));
  } else {
    is_temporary_ = true;
    file_ = FileDescriptor(
        open(destination_.path.parent_path().c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, kNewFileMode));
    if (file_.get() < 0) file_ = make_temporary_file();  // NFS and Lustre have no O_TMPFILE
  }
}

void OutputFile::write(std::string_view bytes) {
  if (buffer_.size() + bytes.size() > kBufferBytes) flush();
  if (bytes.size() <= kBufferBytes) {
    buffer_ += bytes;
  } else if (error_ == 0) {
    error_ = write_all(file_.get(), bytes);
  }
}

void OutputFile::append_file(int source) {
  flush();
  if (error_ == 0) error_ = copy_all(source, file_.get());
}

void OutputFile::flush() {
  if (error_ == 0) error_ = write_all(file_.get(), buffer_);
  buffer_.clear();
}

void OutputFile::commit() {
  flush();
  if (is_temporary_ && error_ == 0) {
    const BlockedSignals blocked = block_all_signals();
    if (!try_replace_by_rename()) overwrite_in_place();
  }
  file_ = FileDescriptor();
  if (error_ != 0) throw_write_error(error_, path_);
}

// Returns false if the destination must be overwritten in place instead. That is so when a new file could not
// keep the old file's other hard links or its owner, or when the old file is a mount point. If writing fails,
// this sets `error_` and returns true.
bool OutputFile::try_replace_by_rename() {
  struct stat old_status {};
  const bool has_old_file = stat(destination_.path.c_str(), &old_status) == 0;
  if (has_old_file && old_status.st_nlink > 1) return false;
  const auto copy_owner_and_mode = [&](int file) {
    if (!has_old_file) return true;
    return fchown(file, old_status.st_uid, old_status.st_gid) == 0 &&
           fchmod(file, old_status.st_mode & ALLPERMS) == 0;
  };
  const fs::path temporary_name =
      destination_.path.parent_path() / fmt::format(".verbatim-{:08x}", std::random_device()());
  const std::string open_file = fmt::format("/proc/self/fd/{}", file_.get());

  bool is_ready = copy_owner_and_mode(file_.get());
  if (is_ready &&
      linkat(AT_FDCWD, open_file.c_str(), AT_FDCWD, temporary_name.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    // Only a file from O_TMPFILE can be given a name. Any other has to be copied.
    const mode_t mode = has_old_file ? kOwnerOnlyMode : kNewFileMode;
    const FileDescriptor copy(open(temporary_name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (copy.get() < 0) return false;
    is_ready = copy_owner_and_mode(copy.get());
    if (is_ready) error_ = copy_and_sync(file_.get(), copy.get());
  }
  if (is_ready && error_ == 0 && rename(temporary_name.c_str(), destination_.path.c_str()) == 0) return true;
  unlink(temporary_name.c_str());
  return error_ != 0;
}

void OutputFile::overwrite_in_place() {
  const FileDescriptor target(open(destination_.path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, kNewFileMode));
  if (target.get() < 0) {
    error_ = errno;
    return;
  }
  // The space is reserved first, so that a full disk leaves the old contents intact.
  const off_t size = lseek(file_.get(), 0, SEEK_END);
  if (fallocate(target.get(), FALLOC_FL_KEEP_SIZE, 0, size) != 0 && (errno == ENOSPC || errno == EDQUOT))
    error_ = errno;
  if (error_ == 0) error_ = copy_and_sync(file_.get(), target.get());
  if (error_ == 0 && ftruncate(target.get(), size) != 0) error_ = errno;
}

void write_file(const fs::path& path, std::string_view text) {
  OutputFile file(path);
  file.write(text);
  file.commit();
}

// SIGPIPE is not suppressed here. A reader that exits early, such as `head`, ends this program as it would
// any other.
void print(std::string_view text) {
  if (const int error = write_all(STDOUT_FILENO, text, {SIGXFSZ}))
    throw_write_error(error, "standard output");
}

FileDescriptor make_temporary_file() {
  std::string name = fs::temp_directory_path() / "verbatim.XXXXXX";
  const BlockedSignals blocked = block_all_signals();
  FileDescriptor file(throw_if_failed(mkostemp(name.data(), O_CLOEXEC), "make a temporary file; set TMPDIR"));
  unlink(name.c_str());
  return file;
}

void reserve_standard_descriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // open returns the lowest unused number, which is `descriptor`. The access mode is the wrong one on
    // purpose, so that using the stream still fails.
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

}  // namespace verbatim::study
