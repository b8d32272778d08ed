// Finds the file that an output path really refers to, and checks before a run that no output would overwrite
// an input or another output.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>

namespace verbatim::study {

struct Destination {
  std::filesystem::path path;       // with all symbolic links resolved; the file need not exist
  std::optional<int> descriptor{};  // the file descriptor, for a path such as /dev/stdout or /dev/fd/3
};
// Throws std::system_error.
Destination resolve_destination(const std::filesystem::path& path);

// Checks that no output of a run is the same file as an input or as another output. Add all inputs first, and
// then the outputs.
class OutputGuard {
 public:
  // If standard output or standard error is redirected to a file, that file counts as an output.
  OutputGuard();

  // Error messages call the input `name`, or give its path if `name` is empty.
  void add_input(const std::filesystem::path& path, const std::string& name = "");
  // Creates the output's folder. Throws InputError if the file is already in use or cannot be written, so
  // that a long run does not end with nowhere to put its result. `flag` is the option that named the file.
  void add_output(const std::filesystem::path& path, const std::string& flag);

 private:
  using FileId = std::pair<dev_t, ino_t>;
  struct FileUse {
    std::string description;  // completes the sentence "FILE is ..."
    bool is_through_descriptor = false;
  };
  void check_unused(const std::filesystem::path& path, const Destination& destination,
                    const std::string& flag);

  std::map<FileId, FileUse> existing_files_;  // compared by inode, so that hard links are recognized
  // Outputs are also compared by path, because they may not exist yet.
  std::map<std::filesystem::path, std::string> flag_of_output_;
};

}  // namespace verbatim::study
