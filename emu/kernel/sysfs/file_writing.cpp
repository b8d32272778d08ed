#include "emu/kernel/sysfs/file_writing.hpp"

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

void write_file(const fs::path& file, const std::string& contents) {
  make_folders(file.parent_path());
  const Descriptor output(open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
  fchmod(output.get(), 0644);
  checked(pwrite(output.get(), contents.data(), contents.size(), 0), "write " + file.string());
  checked(ftruncate(output.get(), static_cast<off_t>(contents.size())), "write " + file.string());
}

void link_folder(const fs::path& link, const fs::path& target) {
  make_folders(link.parent_path());
  fs::create_directory_symlink(target.lexically_relative(link.parent_path()), link);
}

}  // namespace verbatim::kernel
