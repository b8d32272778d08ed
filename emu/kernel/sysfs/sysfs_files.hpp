// Files for a run's processes to read, whatever the umask, since a program may become another user.
#pragma once

#include <filesystem>
#include <string>

namespace verbatim::kernel {

void make_folders(const std::filesystem::path& folder);
// In place, so that a reader never finds it empty.
void write_file(const std::filesystem::path& file, const std::string& bytes);
inline void write_line(const std::filesystem::path& file, const std::string& line) {
  write_file(file, line + "\n");
}
// By a relative path, as sysfs does.
void link_folder(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace verbatim::kernel
