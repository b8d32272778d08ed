#pragma once

#include <filesystem>
#include <vector>

namespace verbatim::supervisor {

// What processes see in place of the machine's own.
struct StandIns {
  bool clocks = false;
  bool gpus = true;
};

// Verbatim's own files, which lie in lib/verbatim beside the bin folder of the running program.
class Installation {
 public:
  Installation();

  std::filesystem::path rank_program() const;
  std::filesystem::path info_program() const;
  std::filesystem::path reaper_program() const;
  std::filesystem::path audit_library() const;
  std::filesystem::path toolchain_library() const;
  std::filesystem::path remote_shell() const;
  bool has_cuda() const;
  // All of them, and the running program.
  std::vector<std::filesystem::path> files() const;
  // The libraries that every process gets.
  std::vector<std::filesystem::path> preloads(StandIns wanted) const;

 private:
  std::filesystem::path existing(const char* name) const;

  std::filesystem::path folder_;
};

}  // namespace verbatim::supervisor
