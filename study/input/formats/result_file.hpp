// A result file, read in order to repeat its run.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "study/input/document/document.hpp"

namespace verbatim::study {

inline constexpr int kResultVersion = 1;

// What a result keeps of its command line, beside the scenario.
struct SavedOptions {
  std::vector<std::string> ptx{};
  std::optional<std::string> timeout{};
  bool allow_idle = false;
  std::vector<std::string> command{};  // these three are of an `exec`
  std::string directory{};
  std::string clock = "wall";
};

struct SavedRun {
  Node scenario;
  SavedOptions options;
};
// Nothing, unless the text is that of a result file. Throws InputError.
std::optional<SavedRun> parse_result(const std::string& text, const std::string& origin);

}  // namespace verbatim::study
