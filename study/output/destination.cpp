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

constexpr int kMaxLinks = 40;  // as in Linux

void require(bool succeeded, int error = 0) {
  if (!succeeded) throw std::system_error(error != 0 ? error : errno, std::generic_category());
}

void check_writable(const Destination& destination) {
  if (destination.descriptor) {
    const int flags = fcntl(*destination.descriptor, F_GETFL);
    require(flags >= 0 && (flags & O_ACCMODE) != O_RDONLY, EBADF);
    return;
  }
  const fs::path folder = destination.path.parent_path();
  create_directories(folder);
  require(destination.path.has_filename() && !is_directory(destination.path), EISDIR);
  require(access((exists(destination.path) ? destination.path : folder).c_str(), W_OK) == 0);
}

}  // namespace

Destination follow_links(const fs::path& path) {
  // The kernel may refuse to follow a link, as it does another user's in /tmp.
  struct stat status {};
  require(stat(path.c_str(), &status) == 0 || errno == ENOENT);
  fs::path next = absolute(path);
  for (int links = 0; links < kMaxLinks; ++links) {
    // The first call leaves a link that stands behind `missing/..`.
    const fs::path folder = weakly_canonical(weakly_canonical(next.parent_path()));
    const fs::path file = folder / next.filename();
    if (!is_symlink(file)) return {file, std::nullopt};
    if (folder == fs::path("/proc") / std::to_string(getpid()) / "fd")
      return {file, std::stoi(file.filename())};
    if (file.string().starts_with("/proc/")) return {file, std::nullopt};  // its text is no path
    next = folder / read_symlink(file);
  }
  throw std::system_error(ELOOP, std::generic_category());
}

OutputGuard::OutputGuard() {
  for (const auto& [descriptor, name] :
       {std::pair(STDOUT_FILENO, "standard output"), std::pair(STDERR_FILENO, "standard error")}) {
    if (struct stat status{}; fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode))
      existing_.try_emplace({status.st_dev, status.st_ino},
                            Use{fmt::format("the same file as {}", name), true});
  }
}

void OutputGuard::add_input(const fs::path& path, const std::string& name) {
  if (struct stat status{}; stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode))
    existing_[{status.st_dev, status.st_ino}] = {
        fmt::format("an input of this run ({})", name.empty() ? path.string() : name)};
}

void OutputGuard::check_unused(const fs::path& path, const Destination& destination,
                               const std::string& flag) {
  const auto refuse = [&](const std::string& what) {
    throw InputError(flag, fmt::format("{} is {}. Choose another name", path.string(), what));
  };
  struct stat status {};
  const bool found = stat(destination.path.c_str(), &status) == 0;
  if (found && S_ISCHR(status.st_mode)) return;  // such as /dev/null or a terminal
  if (const auto [earlier, added] = flags_.try_emplace(destination.path, flag); !added)
    refuse("the same file as " + earlier->second);
  if (!found) return;
  const Use use{"the same file as " + flag, destination.descriptor.has_value()};
  const auto [earlier, added] = existing_.try_emplace({status.st_dev, status.st_ino}, use);
  // What goes through descriptors is written one after the other, and replaces nothing.
  if (!added && !(use.by_descriptor && earlier->second.by_descriptor)) refuse(earlier->second.what);
}

void OutputGuard::add_output(const fs::path& path, const std::string& flag) {
  try {
    const Destination destination = follow_links(path);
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
