// A fast pass over the body of a PTX function. The module parser uses it to find where the body ends, and
// which memory and functions the body needs, without parsing the instructions.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

namespace verbatim::gpu::ptx {

struct BodyScan {
  std::size_t bytes = 0;  // The size of the body, including both braces.
  std::uint32_t newlines = 0;
  // Each view starts at the declaration of a .shared or .local variable, and runs to the end of the text.
  std::vector<std::string_view> declarations;
  // Words that could be names of the module's functions or variables. Some of the words are not.
  std::set<std::string_view> words_in_calls;
  std::set<std::string_view> other_words;
  bool has_indirect_calls = false;  // The body may call through a function pointer.
};

// `text` must begin with the body's opening brace, and a NUL character must follow `text` in memory. Returns
// nothing if the brace is never closed.
std::optional<BodyScan> scan_body(std::string_view text);

}  // namespace verbatim::gpu::ptx
