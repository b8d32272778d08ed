// A YAML document as a tree of nodes. Each node records where its value was written, for error messages. The
// scenario reader works on this tree, and `--set` flags edit the tree before it is read.
#pragma once

#include <cstdint>
#include <filesystem>
#include <list>
#include <optional>
#include <string>
#include <string_view>

#include "study/input/errors.hpp"

namespace verbatim::study {

struct Node {
  enum class Kind : std::uint8_t { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  std::string text{};      // The value of a scalar.
  std::string location{};  // "file:line", or the flag that set the value.
  std::string key{};       // The key of this node, if its parent is a map.
  bool quoted = false;
  // This is a std::list so that pointers to children stay valid when the reader adds a default.
  std::list<Node> children{};

  // Returns the child with this key in any letter case, or null if there is none or this node is not a map.
  Node* find(std::string_view child_key);
  const Node* find(std::string_view child_key) const;
  // Appends a null child that has the location of this node.
  Node& add_child(std::string_view child_key);
};

// Parses the text of a YAML file. Locations have the form "file:line". Throws InputError.
Node parse_yaml(std::string text, const std::string& file_name);
// Parses YAML whose line numbers would mean nothing to the user, such as the value of a flag. Every node gets
// the given location. Throws InputError.
Node parse_yaml_fragment(std::string text, const std::string& location);

std::string to_yaml(const Node& root);
std::string to_one_line_yaml(const Node& node);

}  // namespace verbatim::study
