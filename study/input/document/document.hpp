// A scenario as a tree that remembers where each value came from.
#pragma once

#include <cstdint>
#include <filesystem>
#include <list>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace verbatim::study {

// The user's input is wrong. The message has the place and the remedy.
class InputError : public std::runtime_error {
 public:
  InputError(const std::string& place, const std::string& message);
};

struct Node {
  enum class Kind : std::uint8_t { kNull, kScalar, kList, kMap };
  Kind kind = Kind::kNull;
  std::string text{};
  std::string place{};  // "file:line", or the flag that set it
  std::string key{};    // within a map
  bool quoted = false;
  std::list<Node> children{};  // a list, so that adding a default moves no sibling

  Node* find(std::string_view name);
  const Node* find(std::string_view name) const;
  Node& add(std::string_view name);
};

// Throws InputError. `origin` is a file's name; without `numbered`, places have no line.
Node parse_yaml(std::string text, const std::string& origin, bool numbered = true);
std::string to_yaml(const Node& root);
std::string to_one_line_yaml(const Node& node);

// "Did you mean 'x'?" for a near miss, and then the choices.
std::string suggest(std::string_view word, std::span<const std::string_view> choices);

}  // namespace verbatim::study
