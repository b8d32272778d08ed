// Reads the scenario and the options out of a result file (the JSON that `--json` writes), so that
// `verbatim run result.json` can repeat the run.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "study/input/document/document.hpp"

namespace verbatim::study {

// The version of the result format that this Verbatim writes. It also reads all earlier versions.
inline constexpr int kResultVersion = 1;

// The command-line options that a result stores in addition to its scenario.
struct SavedOptions {
  std::vector<std::string> ptx{};
  std::optional<std::string> timeout{};
  bool allow_idle = false;
  // Only `verbatim exec` sets the next three.
  std::vector<std::string> command{};
  std::string directory{};
  std::string clock = "wall";
};

struct SavedRun {
  Node scenario;
  SavedOptions options;
};

// Returns nothing if the text is not a result file. Throws InputError if the result is damaged or too new.
std::optional<SavedRun> parse_result(const std::string& text, const std::string& file_name);

}  // namespace verbatim::study
