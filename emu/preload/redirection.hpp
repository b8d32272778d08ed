// Which paths lead into the tree that the simulator keeps for this process's host.
#pragma once

#include <fcntl.h>

#include <array>
#include <climits>
#include <optional>

#include "emu/protocol/journal.hpp"

namespace verbatim::preload {

// Takes the place of a path argument. The simulator brings the tree up to date as it is named. Other paths go
// into the journal.
class Redirected {
 public:
  // Without a `use`, what the file held decides nothing, and only its folder must be there.
  explicit Redirected(const char* path, int at = AT_FDCWD,
                      std::optional<protocol::Entry> use = protocol::Entry::kLookedUp);

  const char* get() const { return path_; }
  // The number of the device that it names.
  std::optional<unsigned> device() const { return device_; }

 private:
  bool exists() const;
  void redirect(std::string_view name);

  const char* path_;
  std::optional<unsigned> device_;
  std::array<char, PATH_MAX> buffer_;
};

// Turns a path in the tree into the one that it stands for. Null stays null.
char* as_on_host(char* path);
void note_new_working_directory();

}  // namespace verbatim::preload
