// Everything that Verbatim writes to a file or to standard output goes through these functions. On failure
// they throw std::system_error, with the file's name and the reason.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "emu/sim/file_descriptor.hpp"
#include "study/output/destination.hpp"

namespace verbatim::study {

// Output for a regular file goes to an unnamed temporary file, which replaces the old file in `commit`. So a
// reader never sees a partial file, and a run that dies leaves nothing behind. Output for a pipe, a device or
// an open file descriptor is written directly.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);

  // Does not throw. An error is kept until `commit`, so that a full disk does not stop the run.
  void write(std::string_view bytes);
  // Appends the whole contents of the regular file that is open as `source`.
  void append_file(int source);
  // Finishes the output and puts it in place. Throws if this or any earlier write has failed.
  void commit();

 private:
  void flush();
  bool try_replace_by_rename();
  void overwrite_in_place();

  std::filesystem::path path_;
  Destination destination_;
  FileDescriptor file_;
  bool is_temporary_ = false;  // `file_` is a temporary file, not the destination
  std::string buffer_;
  int error_ = 0;  // the errno of the first failure
};

void write_file(const std::filesystem::path& path, std::string_view text);
// Writes to standard output, without buffering.
void print(std::string_view text);
// Returns a file that has no name, and so disappears when its last file descriptor is closed.
FileDescriptor make_temporary_file();
// If standard input, output or error is closed, this opens /dev/null in its place, so that no file opened
// later gets its file descriptor. Reading or writing the stream still fails.
void reserve_standard_descriptors();

}  // namespace verbatim::study
