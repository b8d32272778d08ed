// Where an output's path leads, and the guard that keeps outputs off inputs and off each other.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>

namespace verbatim::study {

struct Destination {
  std::filesystem::path path;     // with every link followed; it need not exist
  std::optional<int> descriptor;  // for /dev/stdout, /dev/fd/3 and their like
};
// Throws std::system_error.
Destination follow_links(const std::filesystem::path& path);

class OutputGuard {
 public:
  // Files that standard output and standard error are redirected to count as outputs.
  OutputGuard();

  // Messages call it `name`, or else by its path.
  void add_input(const std::filesystem::path& path, const std::string& name = "");
  // Makes its folder. Throws InputError if the file is in use or cannot be written, so that a long run does
  // not end with nowhere to put its result.
  void add_output(const std::filesystem::path& path, const std::string& flag);

 private:
  struct Use {
    std::string what;
    bool by_descriptor = false;
  };
  void check_unused(const std::filesystem::path& path, const Destination& destination,
                    const std::string& flag);

  std::map<std::pair<dev_t, ino_t>, Use> existing_;
  std::map<std::filesystem::path, std::string> flags_;  // of the outputs, by destination
};

}  // namespace verbatim::study
