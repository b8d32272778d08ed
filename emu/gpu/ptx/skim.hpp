#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

namespace verbatim::gpu::ptx {

// What one quick pass learns of a function's body. The sets also hold words that name nothing in the module.
struct Skimmed {
  std::size_t size = 0;  // up to its closing brace
  std::uint32_t lines = 0;
  std::vector<std::string_view> declarations;  // of shared and local variables, each with the text behind it
  std::set<std::string_view> in_calls;
  std::set<std::string_view> elsewhere;
  bool calls_indirectly = false;
};

// `text` begins with the opening brace, and a zero follows it. Nothing if the brace is never closed.
std::optional<Skimmed> skim(std::string_view text);

}  // namespace verbatim::gpu::ptx
