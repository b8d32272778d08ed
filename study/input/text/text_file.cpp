#include "study/input/text/text_file.hpp"

#include <fmt/core.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <array>
#include <cstring>
#include <fstream>

#include "study/input/errors.hpp"

namespace verbatim::study {

std::string read_bytes(const std::filesystem::path& file, const std::string& referenced_at,
                       std::uint64_t max_bytes) {
  const auto too_large_error = [&] {
    return InputError(referenced_at, fmt::format("{} is over {} MiB. Check the path, or split the file",
                                                 file.string(), max_bytes >> 20));
  };
  std::ifstream stream(file, std::ios::binary);
  if (stream) {
    // A pipe has no size, so the loop below checks the limit again.
    std::error_code size_error;
    const std::uintmax_t size = file_size(file, size_error);
    if (!size_error && size > max_bytes) throw too_large_error();
  }
  std::string bytes;
  std::array<char, 1 << 16> chunk;
  while (stream) {
    stream.read(chunk.data(), chunk.size());
    bytes.append(chunk.data(), static_cast<std::size_t>(stream.gcount()));
    if (bytes.size() > max_bytes) throw too_large_error();
  }
  if (!stream.eof()) {
    throw InputError(referenced_at,
                     fmt::format("cannot read {}: {}. Check the path", file.string(), std::strerror(errno)));
  }
  return bytes;
}

std::string read_text_file(const std::filesystem::path& file, const std::string& referenced_at,
                           std::uint64_t max_bytes) {
  std::string bytes = read_bytes(file, referenced_at, max_bytes);
  const auto size = static_cast<std::int32_t>(bytes.size());
  UErrorCode status = U_ZERO_ERROR;
  std::int32_t bom_size = 0;
  const char* encoding = ucnv_detectUnicodeSignature(bytes.data(), size, &bom_size, &status);
  if (encoding == nullptr) return bytes;

  // If the buffer is too small, ucnv_convert returns the size that it needs, and the second pass succeeds.
  std::string text(bytes.size(), '\0');
  do {
    status = U_ZERO_ERROR;
    const std::int32_t converted_size =
        ucnv_convert("UTF-8", encoding, text.data(), static_cast<std::int32_t>(text.size()),
                     bytes.data() + bom_size, size - bom_size, &status);
    text.resize(static_cast<std::size_t>(converted_size));
  } while (status == U_BUFFER_OVERFLOW_ERROR);
  if (U_FAILURE(status) != 0)
    throw InputError(referenced_at, file.string() + " is not text. Save it as UTF-8");
  return text;
}

std::string to_valid_utf8(std::string_view text) {
  std::string result;
  return icu::UnicodeString::fromUTF8(text).toUTF8String(result);
}

const std::string& FileSnapshot::text(const std::filesystem::path& file, const std::string& referenced_at) {
  auto entry = texts_.find(file);
  if (entry == texts_.end()) entry = texts_.emplace(file, read_text_file(file, referenced_at)).first;
  return entry->second;
}

std::string read_text_through(FileSnapshot* snapshot, const std::filesystem::path& file,
                              const std::string& referenced_at) {
  return snapshot != nullptr ? snapshot->text(file, referenced_at) : read_text_file(file, referenced_at);
}

}  // namespace verbatim::study
