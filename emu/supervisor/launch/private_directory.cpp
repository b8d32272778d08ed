#include "emu/supervisor/launch/private_directory.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstdlib>
#include <string>

namespace verbatim::supervisor {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolderPrefix = "verbatim-";
constexpr std::string_view kFolderTemplate = "verbatim-XXXXXX";
// A run keeps this file locked, so a folder whose file is not locked has been abandoned.
constexpr const char* kLockFileName = "verbatim.lock";

// Returns TMPDIR, or /tmp if TMPDIR is unsuitable. A socket's path must be short, and LD_PRELOAD cannot hold
// a path with a space or a colon.
fs::path temporary_folder() {
  // A Unix socket's path has at most 107 characters. This leaves room for the names of the folder and the
  // socket.
  constexpr std::size_t kMaxPathLength = 72;
  const char* const variable = std::getenv("TMPDIR");
  const std::string folder = variable != nullptr ? variable : "";
  const bool is_suitable = folder.starts_with('/') && folder.size() <= kMaxPathLength &&
                           folder.find_first_of(" :") == std::string::npos;
  return is_suitable ? folder : "/tmp";
}

// Returns whether a process of this run would lose access to `path` by switching to another user. Only root's
// processes can switch.
bool is_hidden_after_user_switch(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = canonical(path, error);
  if (geteuid() != 0 || error) return false;
  for (fs::path part = resolved; part.has_relative_path(); part = part.parent_path()) {
    const fs::perms needed = is_directory(part) ? fs::perms::others_exec : fs::perms::others_read;
    if ((status(part).permissions() & needed) == fs::perms::none) return true;
  }
  return false;
}

// Returns whether this user's killed run left `entry` behind: a folder, or a dangling link to one in /tmp.
bool is_abandoned(const fs::path& entry) {
  struct stat status {};
  if (lstat(entry.c_str(), &status) != 0 || status.st_uid != geteuid()) return false;
  if (S_ISLNK(status.st_mode)) {
    std::error_code ignored;
    return fs::read_symlink(entry, ignored) == "/tmp" / entry.filename() && !exists(entry, ignored);
  }
  const FileDescriptor lock(open((entry / kLockFileName).c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC));
  return lock.get() >= 0 && flock(lock.get(), LOCK_EX | LOCK_NB) == 0;
}

void remove_abandoned_folders(const fs::path& parent) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    const bool matches_template = name.size() == kFolderTemplate.size() && name.starts_with(kFolderPrefix);
    std::error_code ignored;
    if (matches_template && is_abandoned(entry->path())) remove_all(entry->path(), ignored);
  }
}

}  // namespace

PrivateDirectory::PrivateDirectory() {
  const fs::path preferred = temporary_folder();
  const bool must_use_tmp = is_hidden_after_user_switch(preferred) && access("/tmp", W_OK) == 0;
  const fs::path parent = must_use_tmp ? "/tmp" : preferred;
  remove_abandoned_folders(parent);
  std::string name = parent / kFolderTemplate;
  throw_if_failed(mkdtemp(name.data()) != nullptr ? 0 : -1,
                  "make " + name + "; set TMPDIR to a folder that you can write");
  path_ = name;

  // The lock file gets its final name only once it is locked. Otherwise another run could remove the folder.
  const fs::path new_lock_file = path_ / "new";
  lock_ = FileDescriptor(open(new_lock_file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (flock(lock_.get(), LOCK_EX) == 0) rename(new_lock_file.c_str(), (path_ / kLockFileName).c_str());
  if (geteuid() == 0) chmod(path_.c_str(), 0711);

  if (parent == preferred) return;
  remove_abandoned_folders(preferred);
  const fs::path link = preferred / path_.filename();
  if (symlink(path_.c_str(), link.c_str()) == 0) link_in_tmpdir_ = link;
}

PrivateDirectory::~PrivateDirectory() {
  std::error_code ignored;
  fs::remove(link_in_tmpdir_, ignored);
  lock_ = FileDescriptor();  // NFS cannot remove a folder that holds an open file.
  fs::remove_all(path_, ignored);
}

fs::path PrivateDirectory::add_installed_file(const fs::path& file) const {
  fs::path entry = path_ / file.filename();
  if (is_hidden_after_user_switch(file)) {
    copy_file(file, entry);
    chmod(entry.c_str(), 0755);
  } else {
    create_symlink(file, entry);
  }
  return entry;
}

}  // namespace verbatim::supervisor
