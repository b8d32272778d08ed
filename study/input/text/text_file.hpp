// Reads the user's files. All readers go through these functions, so that they share one size limit and one
// treatment of text encodings.
//
// Failures throw InputError at `referenced_at`, the location of the key or the flag that named the file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "study/input/limits.hpp"

namespace verbatim::study {

std::string read_bytes(const std::filesystem::path& file, const std::string& referenced_at,
                       std::uint64_t max_bytes = kMaxFileBytes);
// Converts a file that starts with a byte-order mark to UTF-8. Any other file is returned unchanged, even if
// it is not UTF-8, because its bytes may be a file's name or a command's argument.
std::string read_text_file(const std::filesystem::path& file, const std::string& referenced_at,
                           std::uint64_t max_bytes = kMaxFileBytes);

// Replaces each byte that is not UTF-8 with U+FFFD, so that the text can be displayed.
std::string to_valid_utf8(std::string_view text);

// Reads each file only once, so that all runs of one command see the same text even if the file changes.
class FileSnapshot {
 public:
  const std::string& text(const std::filesystem::path& file, const std::string& referenced_at);

 private:
  std::map<std::filesystem::path, std::string> texts_;
};

// Reads from the snapshot, or from disk if `snapshot` is null.
std::string read_text_through(FileSnapshot* snapshot, const std::filesystem::path& file,
                              const std::string& referenced_at);

}  // namespace verbatim::study
