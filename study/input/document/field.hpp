// Reads typed, checked values out of a scenario's YAML tree. Every part of the scenario reader uses it.
//
// Reading also writes: when a key is absent, its default is added to the tree. So after reading, the tree is
// the resolved scenario, which `verbatim check` prints and a result file stores.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "study/input/document/document.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {

// A list of keys, or of the values that a key may have.
using Words = std::vector<std::string_view>;

// A handle to a node, with the node's key path, such as "fabric.link.rate". Like a pointer, a const Field can
// still change its node. A method throws InputError if the node does not have the form that the method needs.
class Field {
 public:
  Field(Node& node, std::string key_path) : node_(&node), key_path_(std::move(key_path)) {}

  Node& node() const { return *node_; }
  // Returns "file:line: key.path".
  std::string location() const;
  [[noreturn]] void fail(const std::string& message) const;

  // Maps. A null node counts as an empty map.

  void require_map() const;
  // Fails on any key that is not in `known_keys`, and corrects the letter case of the others.
  void check_keys(const Words& known_keys) const;
  bool has(std::string_view key) const { return node_->find(key) != nullptr; }
  // Fails if the key is absent. `example` is a valid value, for the error message.
  Field require(std::string_view key, std::string_view example) const;
  // If the key is absent, adds it with `default_value`, or with a null value if there is no default.
  Field get(std::string_view key, std::string_view default_value = {}) const;
  // Returns the map under `key` after checking its keys. The map is empty if the key is absent.
  Field section(std::string_view key, const Words& known_keys) const;
  std::vector<Field> entries() const;

  // Lists. A null node counts as an empty list.

  std::vector<Field> items() const;

  // Scalars.

  const std::string& text() const;
  // Applies a parser to the text, and adds this field's location to any ValueError.
  template <class Parser>
  auto parse_with(Parser parser) const {
    try {
      return parser(text());
    } catch (const ValueError& error) {
      fail(error.what());
    }
  }
  bool as_boolean() const { return parse_with(parse_boolean); }
  std::uint64_t as_size() const { return parse_with(parse_size); }
  Time as_time() const { return parse_with(parse_time); }
  std::uint64_t as_nanoseconds() const { return to_nanoseconds(as_time()); }
  Rate as_rate() const { return parse_with(parse_rate); }
  double as_probability() const { return parse_with(parse_probability); }
  template <class Integer = std::uint32_t>
  Integer as_integer(std::uint64_t min, std::uint64_t max) const {
    const auto parser = [&](std::string_view value) { return parse_integer(value, min, max); };
    return static_cast<Integer>(parse_with(parser));
  }
  double as_number(double min, double max) const {
    return parse_with([&](std::string_view value) { return parse_number(value, min, max); });
  }
  // Returns the choice that the text names, in any letter case.
  std::string_view as_choice(const Words& choices) const;
  std::size_t as_choice_index(const Words& choices) const;
  // `names` must list the enumerators in the order of their values.
  template <class Enum>
  Enum as_enum(const Words& names) const {
    return static_cast<Enum>(as_choice_index(names));
  }
  // Resolves a path against `base_folder`, and stores the absolute path in the tree.
  std::filesystem::path as_path(const std::filesystem::path& base_folder) const;

  // For a feature that is written as `false`, as `true`, or as a map of its settings. If the feature is on,
  // turns the node into a map, checks its keys and returns true.
  bool expand_if_enabled(const Words& known_keys) const;

 private:
  Field child(Node& node) const;

  Node* node_;
  std::string key_path_;
};

// Turns a scalar into the map that it abbreviates: `true` becomes {}, and `dcqcn` becomes {kind: dcqcn}.
void expand_shorthand(Node& node);

}  // namespace verbatim::study
