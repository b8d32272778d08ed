// The one writer of all that Verbatim puts out. Failures throw std::system_error, with the file and the
// reason.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "emu/sim/descriptor.hpp"
#include "study/output/destination.hpp"

namespace verbatim::study {

// A regular file grows without a name, and takes the old one's place when it is whole. So a reader sees no
// part of one, and a run that dies leaves nothing. Pipes, devices and descriptors are written as the bytes
// come.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);

  // A failure here is thrown by `commit`, so that a full disk does not end the run.
  void write(std::string_view bytes);
  // The whole of a regular file.
  void write_from(int source);
  void commit();

 private:
  void flush();
  bool replace();
  void overwrite();

  std::filesystem::path path_;
  Destination destination_;
  Descriptor file_;
  bool staged_ = false;
  std::string buffer_;
  int error_ = 0;
};

void write_file(const std::filesystem::path& path, std::string_view text);
// To standard output, at once.
void print(std::string_view text);
// It has no name, and goes with its last descriptor.
Descriptor temporary_file();
// So that no file opened later is taken for a standard stream that was closed. Using one still fails.
void reserve_standard_descriptors();

}  // namespace verbatim::study
