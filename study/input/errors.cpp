#include "study/input/errors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "study/input/text/strings.hpp"
#include "study/input/text/text_file.hpp"

namespace verbatim::study {
namespace {

// A message may quote bytes of the user's file, which need not be UTF-8.
std::string format_input_error(const std::string& location, const std::string& message) {
  const std::string printable = to_valid_utf8(message);
  std::string text = fmt::format("{}: {}", location, printable);
  if (printable != message) text += ". The file has bytes that are not UTF-8: save it as UTF-8";
  return text;
}

// The Levenshtein distance, computed with one row of the usual table.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 0; i < to.size(); ++i) {
      const std::size_t insertion = row[i] + 1;
      const std::size_t deletion = row[i + 1] + 1;
      const std::size_t substitution = diagonal + (letter == to[i] ? 0 : 1);
      diagonal = std::exchange(row[i + 1], std::min({insertion, deletion, substitution}));
    }
  }
  return row.back();
}

}  // namespace

InputError::InputError(const std::string& location, const std::string& message)
    : std::runtime_error(format_input_error(location, message)) {}

std::string suggest_choices(std::string_view word, std::span<const std::string_view> choices) {
  if (choices.empty()) return "There is none to choose from";
  constexpr std::size_t kMaxComparedLength = 64;  // Bounds the time spent on a very long word.
  const std::string compared = to_lower(word.substr(0, kMaxComparedLength));
  const auto distance_to = [&](std::string_view choice) { return edit_distance(compared, to_lower(choice)); };
  const std::string_view nearest = std::ranges::min(choices, {}, distance_to);
  const std::size_t distance = distance_to(nearest);
  // A word is similar if at most a third of its letters differ, or two in a short word, but not all of them.
  const std::size_t max_typos = std::max<std::size_t>(2, word.size() / 3);
  if (distance <= max_typos && distance < word.size())
    return fmt::format("Did you mean '{}'? The choices are: {}", nearest, fmt::join(choices, ", "));
  return fmt::format("Use one of: {}", fmt::join(choices, ", "));
}

}  // namespace verbatim::study
