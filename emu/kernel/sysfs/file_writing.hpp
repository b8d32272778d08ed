// Writes the files and folders that a run's processes read. They are readable by everybody whatever the
// umask, because a program may switch to another user. Missing parent folders are created.
#pragma once

#include <filesystem>
#include <string>

namespace verbatim::kernel {

void make_folders(const std::filesystem::path& folder);
// Overwrites the file before truncating it, so that a concurrent reader never finds it empty.
void write_file(const std::filesystem::path& file, const std::string& contents);
inline void write_line(const std::filesystem::path& file, const std::string& line) {
  write_file(file, line + "\n");
}
// Creates a symbolic link to a folder. The link holds a relative path, as the links in sysfs do.
void link_folder(const std::filesystem::path& link, const std::filesystem::path& target);

}  // namespace verbatim::kernel
