// The one way from a file's bytes to its text, for every reader. Reading throws InputError.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "study/input/scenario/limits.hpp"

namespace verbatim::study {

std::string read_bytes(const std::filesystem::path& file, const std::string& named_at,
                       std::uint64_t max_bytes = kLargestFile);
// A file with a byte-order mark is converted to UTF-8. Any other keeps its bytes, which may name a file or be
// a command's argument.
std::string read_text_file(const std::filesystem::path& file, const std::string& named_at,
                           std::uint64_t max_bytes = kLargestFile);

// For showing it: a byte that is not UTF-8 becomes U+FFFD.
std::string valid_utf8(std::string_view text);

// Reads each file once, so that all runs of one command see the same text.
class Snapshot {
 public:
  const std::string& text(const std::filesystem::path& file, const std::string& named_at);

 private:
  std::map<std::filesystem::path, std::string> texts_;
};

}  // namespace verbatim::study
