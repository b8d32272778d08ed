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
  InputError(const std::string& place, const std::string& message)
      : std::runtime_error(place + ": " + message) {}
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

// These throw InputError. `origin` is a file's name; without `numbered`, places have no line.
std::string read_file(const std::filesystem::path& file, const std::string& named_at);
Node parse_yaml(std::string text, const std::string& origin, bool numbered = true);
// Nothing, unless the text is that of a result file.
std::optional<Node> scenario_of_result(const std::string& text, const std::string& origin);
std::string to_yaml(const Node& root);

// "Did you mean 'x'?" for a near miss, and then the choices.
std::string suggest(std::string_view word, std::span<const std::string_view> choices);

}  // namespace verbatim::study
