#include "emu/supervisor/launch/private_directory.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstdlib>
#include <string>

namespace verbatim::supervisor {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolderTemplate = "verbatim-XXXXXX";
// Locked for as long as the folder is in use.
constexpr const char* kLockName = "verbatim.lock";

fs::path temporary_folder() {
  // A socket's path must be short, and LD_PRELOAD cannot hold a space or a colon.
  constexpr std::size_t kLongestParent = 72;
  const char* variable = std::getenv("TMPDIR");
  const std::string parent = variable != nullptr ? variable : "";
  const bool usable = parent.starts_with('/') && parent.size() <= kLongestParent &&
                      parent.find_first_of(" :") == std::string::npos;
  return usable ? parent : "/tmp";
}

// Whether a process of this run could lose the right to reach it, by becoming another user.
bool may_be_lost(const fs::path& place) {
  std::error_code missing;
  const fs::path whole = canonical(place, missing);
  if (geteuid() != 0 || missing) return false;
  for (fs::path part = whole; part.has_relative_path(); part = part.parent_path()) {
    const fs::perms needed = is_directory(part) ? fs::perms::others_exec : fs::perms::others_read;
    if ((status(part).permissions() & needed) == fs::perms::none) return true;
  }
  return false;
}

bool is_abandoned(const fs::path& folder) {
  struct stat status {};
  if (lstat(folder.c_str(), &status) != 0 || status.st_uid != geteuid()) return false;
  if (std::error_code ignored; S_ISLNK(status.st_mode))
    return fs::read_symlink(folder, ignored) == "/tmp" / folder.filename() && !exists(folder, ignored);
  const Descriptor lock(open((folder / kLockName).c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC));
  return lock.get() >= 0 && flock(lock.get(), LOCK_EX | LOCK_NB) == 0;
}

void remove_abandoned(const fs::path& parent) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (std::error_code ignored;
        name.size() == kFolderTemplate.size() && name.starts_with("verbatim-") && is_abandoned(entry->path()))
      remove_all(entry->path(), ignored);
  }
}

}  // namespace

PrivateDirectory::PrivateDirectory() {
  const fs::path usual = temporary_folder();
  const fs::path parent = may_be_lost(usual) && access("/tmp", W_OK) == 0 ? "/tmp" : usual;
  remove_abandoned(parent);
  std::string name = parent / kFolderTemplate;
  checked(mkdtemp(name.data()) != nullptr ? 0 : -1,
          "make " + name + "; set TMPDIR to a folder that you can write");
  path_ = name;
  // It gets its name only once it is locked.
  const fs::path unnamed = path_ / "new";
  lock_ = Descriptor(open(unnamed.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (flock(lock_.get(), LOCK_EX) == 0) rename(unnamed.c_str(), (path_ / kLockName).c_str());
  if (geteuid() == 0) chmod(path_.c_str(), 0711);
  if (parent == usual) return;
  remove_abandoned(usual);
  if (const fs::path link = usual / path_.filename(); symlink(path_.c_str(), link.c_str()) == 0) link_ = link;
}

PrivateDirectory::~PrivateDirectory() {
  std::error_code ignored;
  fs::remove(link_, ignored);
  lock_ = Descriptor();  // NFS would keep an open file, and so the folder
  fs::remove_all(path_, ignored);
}

fs::path PrivateDirectory::add_library(const fs::path& library) const {
  fs::path entry = path_ / library.filename();
  if (may_be_lost(library)) {
    copy_file(library, entry);
    chmod(entry.c_str(), 0755);
  } else {
    create_symlink(library, entry);
  }
  return entry;
}

}  // namespace verbatim::supervisor
