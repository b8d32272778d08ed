#include "study/input/text/text_file.hpp"

#include <fmt/core.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <array>
#include <cstring>
#include <fstream>

#include "study/input/document/document.hpp"

namespace verbatim::study {

std::string read_bytes(const std::filesystem::path& file, const std::string& named_at,
                       std::uint64_t max_bytes) {
  std::ifstream stream(file, std::ios::binary);
  std::string bytes;
  std::error_code unknown;  // as of a pipe
  const bool too_large = stream && file_size(file, unknown) > max_bytes && !unknown;
  for (std::array<char, 1 << 16> chunk; stream && !too_large && bytes.size() <= max_bytes;) {
    bytes.append(chunk.data(), static_cast<std::size_t>(stream.read(chunk.data(), chunk.size()).gcount()));
  }
  if (too_large || bytes.size() > max_bytes)
    throw InputError(named_at, fmt::format("{} is over {} MiB. Check the path, or split it", file.string(),
                                           max_bytes >> 20));
  if (!stream.eof())
    throw InputError(named_at,
                     fmt::format("cannot read {}: {}. Check the path", file.string(), std::strerror(errno)));
  return bytes;
}

std::string read_text_file(const std::filesystem::path& file, const std::string& named_at,
                           std::uint64_t max_bytes) {
  std::string bytes = read_bytes(file, named_at, max_bytes);
  const auto size = static_cast<std::int32_t>(bytes.size());
  UErrorCode status = U_ZERO_ERROR;
  std::int32_t mark = 0;
  const char* marked = ucnv_detectUnicodeSignature(bytes.data(), size, &mark, &status);
  if (marked == nullptr) return bytes;
  std::string text(bytes.size(), '\0');
  do {
    status = U_ZERO_ERROR;
    text.resize(static_cast<std::size_t>(ucnv_convert("UTF-8", marked, text.data(),
                                                      static_cast<std::int32_t>(text.size()),
                                                      bytes.data() + mark, size - mark, &status)));
  } while (status == U_BUFFER_OVERFLOW_ERROR);
  if (U_FAILURE(status) != 0) throw InputError(named_at, file.string() + " is not text. Save it as UTF-8");
  return text;
}

std::string valid_utf8(std::string_view text) {
  std::string valid;
  return icu::UnicodeString::fromUTF8(text).toUTF8String(valid);
}

const std::string& Snapshot::text(const std::filesystem::path& file, const std::string& named_at) {
  const auto found = texts_.find(file);
  return found != texts_.end() ? found->second
                               : texts_.emplace(file, read_text_file(file, named_at)).first->second;
}

}  // namespace verbatim::study
