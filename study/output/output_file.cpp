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

class BlockedSignals {
 public:
  explicit BlockedSignals(const sigset_t& signals) { pthread_sigmask(SIG_BLOCK, &signals, &original_); }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &original_, nullptr); }

 private:
  sigset_t original_{};
};

// Held while a temporary file has a name.
BlockedSignals block_all_signals() {
  sigset_t all;
  sigfillset(&all);
  return BlockedSignals(all);
}

// Returns an errno. `raised` are the signals by which the kernel would report it instead.
int write_all(int file, std::string_view bytes, std::initializer_list<int> raised = {SIGPIPE, SIGXFSZ}) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : raised) sigaddset(&signals, number);
  const BlockedSignals blocked(signals);
  while (!bytes.empty()) {
    if (const ssize_t count = ::write(file, bytes.data(), bytes.size()); count >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno == EAGAIN) {
      pollfd writable{file, POLLOUT, 0};
      poll(&writable, 1, -1);
    } else if (const int error = errno; error != EINTR) {
      const timespec no_wait{};
      sigtimedwait(&signals, nullptr, &no_wait);
      return error;
    }
  }
  return 0;
}

int copy_all(int source, int target) {
  std::array<char, kBufferBytes> chunk;
  for (off_t done = 0;;) {
    const ssize_t count = pread(source, chunk.data(), chunk.size(), done);
    if (count <= 0) return count < 0 ? errno : 0;
    if (const int error = write_all(target, {chunk.data(), static_cast<std::size_t>(count)})) return error;
    done += count;
  }
}

// NFS reports a full disk or quota only when the data leaves the client.
int copy_and_sync(int source, int target) {
  if (const int error = copy_all(source, target)) return error;
  return fdatasync(target) == 0 || errno == EINVAL ? 0 : errno;
}

[[noreturn]] void fail_to_write(int error, const std::string& what) {
  throw std::system_error(error, std::generic_category(), "cannot write " + what);
}

}  // namespace

OutputFile::OutputFile(fs::path path) : path_(std::move(path)) {
  try {
    destination_ = follow_links(path_);
  } catch (const std::system_error& error) {
    fail_to_write(error.code().value(), path_);
  }
  const std::string action = "write " + path_.string();
  const fs::file_status old = status(destination_.path);
  if (destination_.descriptor) {
    file_ = Descriptor(checked(fcntl(*destination_.descriptor, F_DUPFD_CLOEXEC, 0), action));
  } else if (exists(old) && !is_regular_file(old)) {
    file_ = Descriptor(checked(open(destination_.path.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC), action));
  } else {
    staged_ = true;
    file_ = Descriptor(open(destination_.path.parent_path().c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666));
    if (file_.get() < 0) file_ = temporary_file();  // NFS and Lustre have no O_TMPFILE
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

void OutputFile::write_from(int source) {
  flush();
  if (error_ == 0) error_ = copy_all(source, file_.get());
}

void OutputFile::flush() {
  if (error_ == 0) error_ = write_all(file_.get(), buffer_);
  buffer_.clear();
}

void OutputFile::commit() {
  flush();
  if (staged_ && error_ == 0) {
    const BlockedSignals blocked = block_all_signals();
    if (!replace()) overwrite();
  }
  file_ = Descriptor();
  if (error_ != 0) fail_to_write(error_, path_);
}

// False if a new file could not be all that the old one is: its other hard links, its owner, a mount point.
bool OutputFile::replace() {
  struct stat old {};
  const bool has_old = stat(destination_.path.c_str(), &old) == 0;
  if (has_old && old.st_nlink > 1) return false;
  const fs::path part =
      destination_.path.parent_path() / fmt::format(".verbatim-{:08x}", std::random_device()());
  const auto take_mode = [&](int file) {
    return !has_old ||
           (fchown(file, old.st_uid, old.st_gid) == 0 && fchmod(file, old.st_mode & ALLPERMS) == 0);
  };
  bool ready = take_mode(file_.get());
  if (ready && linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", file_.get()).c_str(), AT_FDCWD, part.c_str(),
                      AT_SYMLINK_FOLLOW) != 0) {
    const Descriptor copy(open(part.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, has_old ? 0600 : 0666));
    if (copy.get() < 0) return false;
    ready = take_mode(copy.get());
    if (ready) error_ = copy_and_sync(file_.get(), copy.get());
  }
  if (ready && error_ == 0 && rename(part.c_str(), destination_.path.c_str()) == 0) return true;
  unlink(part.c_str());
  return error_ != 0;
}

void OutputFile::overwrite() {
  const Descriptor target(open(destination_.path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (target.get() < 0) {
    error_ = errno;
    return;
  }
  // Room first, so that a full disk leaves the old text.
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

// A reader that has had enough, such as `head`, ends the program by SIGPIPE as it would any other.
void print(std::string_view text) {
  if (const int error = write_all(STDOUT_FILENO, text, {SIGXFSZ})) fail_to_write(error, "standard output");
}

Descriptor temporary_file() {
  std::string name = fs::temp_directory_path() / "verbatim.XXXXXX";
  const BlockedSignals blocked = block_all_signals();
  Descriptor file(checked(mkostemp(name.data(), O_CLOEXEC), "make a temporary file; set TMPDIR"));
  unlink(name.c_str());
  return file;
}

void reserve_standard_descriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

}  // namespace verbatim::study
