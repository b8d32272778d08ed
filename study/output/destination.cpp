#include "study/output/destination.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

#include "study/input/document/document.hpp"

namespace verbatim::study {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxSymlinks = 40;  // the same limit as in Linux

[[noreturn]] void throw_errno(int error) { throw std::system_error(error, std::generic_category()); }

void check_writable(const Destination& destination) {
  if (destination.descriptor) {
    const int flags = fcntl(*destination.descriptor, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY) throw_errno(EBADF);
    return;
  }
  const fs::path folder = destination.path.parent_path();
  create_directories(folder);
  if (!destination.path.has_filename() || is_directory(destination.path)) throw_errno(EISDIR);
  const fs::path& must_be_writable = exists(destination.path) ? destination.path : folder;
  if (access(must_be_writable.c_str(), W_OK) != 0) throw_errno(errno);
}

}  // namespace

Destination resolve_destination(const fs::path& path) {
  // Linux may refuse to follow a link, such as another user's link in /tmp. Calling stat first applies that
  // refusal here too.
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 && errno != ENOENT) throw_errno(errno);
  const fs::path own_descriptors = fs::path("/proc") / std::to_string(getpid()) / "fd";
  fs::path next = absolute(path);
  for (int links = 0; links < kMaxSymlinks; ++links) {
    // It takes two calls to resolve a link that follows `missing_folder/..` in the path.
    const fs::path folder = weakly_canonical(weakly_canonical(next.parent_path()));
    const fs::path file = folder / next.filename();
    if (!is_symlink(file)) return {.path = file};
    if (folder == own_descriptors) return {.path = file, .descriptor = std::stoi(file.filename())};
    // The target of a link in /proc need not be a path: it can be text such as "pipe:[123]".
    if (file.string().starts_with("/proc/")) return {.path = file};
    next = folder / read_symlink(file);
  }
  throw_errno(ELOOP);
}

OutputGuard::OutputGuard() {
  const auto add_stream = [&](int descriptor, const std::string& name) {
    struct stat status {};
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) return;
    const FileUse use{.description = "the same file as " + name, .is_through_descriptor = true};
    existing_files_.try_emplace({status.st_dev, status.st_ino}, use);
  };
  add_stream(STDOUT_FILENO, "standard output");
  add_stream(STDERR_FILENO, "standard error");
}

void OutputGuard::add_input(const fs::path& path, const std::string& name) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  existing_files_[{status.st_dev, status.st_ino}] = {
      .description = fmt::format("an input of this run ({})", name.empty() ? path.string() : name)};
}

void OutputGuard::check_unused(const fs::path& path, const Destination& destination,
                               const std::string& flag) {
  const auto conflict = [&](const std::string& description) {
    return InputError(flag, fmt::format("{} is {}. Choose another name", path.string(), description));
  };
  struct stat status {};
  const bool file_exists = stat(destination.path.c_str(), &status) == 0;
  if (file_exists && S_ISCHR(status.st_mode)) return;  // outputs may share /dev/null or a terminal
  if (const auto [earlier, is_new] = flag_of_output_.try_emplace(destination.path, flag); !is_new)
    throw conflict("the same file as " + earlier->second);
  if (!file_exists) return;

  const FileUse use{.description = "the same file as " + flag,
                    .is_through_descriptor = destination.descriptor.has_value()};
  const auto [earlier, is_new] = existing_files_.try_emplace({status.st_dev, status.st_ino}, use);
  // Two outputs that both go through open file descriptors are written one after the other, and replace
  // nothing.
  const bool can_share = use.is_through_descriptor && earlier->second.is_through_descriptor;
  if (!is_new && !can_share) throw conflict(earlier->second.description);
}

void OutputGuard::add_output(const fs::path& path, const std::string& flag) {
  try {
    const Destination destination = resolve_destination(path);
    check_unused(path, destination, flag);
    check_writable(destination);
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::is_a_directory)
      throw InputError(flag, path.string() + " is a folder. Name a file in it");
    throw InputError(flag, fmt::format("cannot write {}: {}. Choose another place", path.string(),
                                       error.code().message()));
  }
}

}  // namespace verbatim::study
