#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <optional>

#include "study/report/report.hpp"

namespace verbatim::study {
namespace {

namespace fs = std::filesystem;

// Signals wait while this lives, so that none ends the process with a temporary file left behind.
class DeferredSignals {
 public:
  DeferredSignals() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &original_);
  }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals() { pthread_sigmask(SIG_SETMASK, &original_, nullptr); }

 private:
  sigset_t original_{};
};

}  // namespace

void check_writable(const fs::path& file, const std::string& flag) {
  std::error_code ignored;
  const fs::path folder = absolute(file).parent_path();
  if (is_directory(file, ignored)) throw InputError(flag, file.string() + " is a folder. Name a file in it");
  create_directories(folder, ignored);
  if (access(exists(file, ignored) ? file.c_str() : (folder / ".").c_str(), W_OK) != 0) {
    throw InputError(
        flag, fmt::format("cannot write {}: {}. Choose another place", file.string(), std::strerror(errno)));
  }
}

void write_atomically(const fs::path& file, const std::string& text) {
  // A link, a pipe or a device such as /dev/stdout must stay what it is.
  const fs::file_status status = symlink_status(file);
  const bool direct =
      (exists(status) && !is_regular_file(status)) || access(absolute(file).parent_path().c_str(), W_OK) != 0;
  const fs::path target = direct ? file : fs::path(fmt::format("{}.{}.part", file.string(), getpid()));
  std::optional<DeferredSignals> deferred;
  if (!direct) deferred.emplace();  // a pipe can block for ever
  std::ofstream stream(target, std::ios::binary);
  stream << text;
  stream.close();
  if (stream && (direct || std::rename(target.c_str(), file.c_str()) == 0)) return;
  const int error = errno;
  if (!direct) unlink(target.c_str());
  throw std::system_error(error, std::generic_category(), "cannot write " + file.string());
}

}  // namespace verbatim::study
