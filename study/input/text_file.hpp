// The one way from a file's bytes to its text, for every reader. All throw InputError.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "study/input/limits.hpp"

namespace verbatim::study {

std::string read_bytes(const std::filesystem::path& file, const std::string& named_at,
                       std::uint64_t max_bytes = kLargestFile);
// As UTF-8. The file is UTF-8 too, unless a byte-order mark says otherwise. A byte that is neither becomes
// U+FFFD.
std::string read_text_file(const std::filesystem::path& file, const std::string& named_at,
                           std::uint64_t max_bytes = kLargestFile);

// Reads each file once, so that all runs of one command see the same text.
class Snapshot {
 public:
  const std::string& text(const std::filesystem::path& file, const std::string& named_at);

 private:
  std::map<std::filesystem::path, std::string> texts_;
};

}  // namespace verbatim::study
