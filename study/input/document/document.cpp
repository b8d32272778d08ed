#include "study/input/document/document.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>
#include <vector>

#include "study/input/text/quantity.hpp"
#include "study/input/text/text_file.hpp"

namespace verbatim::study {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 0; at < b.size(); ++at) {
      const bool same =
          std::tolower(static_cast<unsigned char>(letter)) == std::tolower(static_cast<unsigned char>(b[at]));
      diagonal =
          std::exchange(row[at + 1], std::min({row[at] + 1, row[at + 1] + 1, diagonal + (same ? 0 : 1)}));
    }
  }
  return row.back();
}

}  // namespace

InputError::InputError(const std::string& place, const std::string& message)
    : std::runtime_error(fmt::format("{}: {}{}", place, valid_utf8(message),
                                     valid_utf8(message) != message
                                         ? ". The file has bytes that are not UTF-8: save it as UTF-8"
                                         : "")) {}

const Node* Node::find(std::string_view name) const {
  auto child = std::ranges::find(children, name, &Node::key);
  // Only the names of environment variables tell letter cases apart.
  if (child == children.end() && key != "env")
    child = std::ranges::find_if(children, [&](const Node& each) { return same_word(each.key, name); });
  return kind == Kind::kMap && child != children.end() ? &*child : nullptr;
}

Node* Node::find(std::string_view name) { return const_cast<Node*>(std::as_const(*this).find(name)); }

Node& Node::add(std::string_view name) {
  return children.emplace_back(Node{.place = place, .key = std::string(name)});
}

std::string suggest(std::string_view word, std::span<const std::string_view> choices) {
  if (choices.empty()) return "There is none to choose from";
  const auto distance = [&](std::string_view choice) { return edit_distance(word.substr(0, 64), choice); };
  const std::string_view nearest = std::ranges::min(choices, {}, distance);
  std::string text =
      distance(nearest) <= std::max<std::size_t>(2, word.size() / 3) && distance(nearest) < word.size()
          ? fmt::format("Did you mean '{}'? The choices are", nearest)
          : "Use one of";
  for (std::size_t at = 0; at < choices.size(); ++at)
    text += fmt::format("{} {}", at > 0 ? "," : ":", choices[at]);
  return text;
}

}  // namespace verbatim::study
