#include "emu/kernel/sysfs/sysfs_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "emu/sim/descriptor.hpp"

namespace verbatim::kernel {

namespace fs = std::filesystem;

void make_folders(const fs::path& folder) {
  if (exists(folder)) return;
  make_folders(folder.parent_path());
  create_directory(folder);
  chmod(folder.c_str(), 0755);
}

void write_file(const fs::path& file, const std::string& bytes) {
  make_folders(file.parent_path());
  const Descriptor stream(open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
  fchmod(stream.get(), 0644);
  checked(pwrite(stream.get(), bytes.data(), bytes.size(), 0), "write " + file.string());
  checked(ftruncate(stream.get(), static_cast<off_t>(bytes.size())), "write " + file.string());
}

void link_folder(const fs::path& from, const fs::path& to) {
  make_folders(from.parent_path());
  fs::create_directory_symlink(to.lexically_relative(from.parent_path()), from);
}

}  // namespace verbatim::kernel
