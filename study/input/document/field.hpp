// Reads values out of a document. A default is written into the tree as it is used, so the tree ends up as
// the resolved scenario.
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

using Words = std::vector<std::string_view>;

// A node, with the dotted path that leads to it.
class Field {
 public:
  Field(Node& node, std::string path) : node_(&node), path_(std::move(path)) {}

  Node& node() const { return *node_; }
  std::string place() const { return node_->place + (path_.empty() ? "" : ": " + path_); }
  [[noreturn]] void fail(const std::string& message) const;

  // Requires a map with no other keys. Nothing, or a word such as `true`, is not yet a map: see `expand`.
  const Field& with_keys(const Words& keys) const;
  bool has(std::string_view key) const { return node_->find(key) != nullptr; }
  Field required(std::string_view key, std::string_view example) const;
  Field get(std::string_view key, std::string_view fallback) const;
  // An empty map or list if the key is absent.
  Field section(std::string_view key, const Words& keys) const;
  std::vector<Field> list(std::string_view key) const;
  std::vector<Field> items() const;
  std::vector<Field> entries() const;

  const std::string& text() const;
  template <class Parse>
  auto as(Parse parse) const {
    try {
      return parse(text());
    } catch (const ValueError& error) {
      fail(error.what());
    }
  }
  std::uint64_t size() const { return as(parse_size); }
  Time time() const { return as(parse_time); }
  std::uint64_t time_ns() const { return to_nanoseconds(time()); }
  Rate rate() const { return as(parse_rate); }
  template <class T = std::uint32_t>
  T integer(std::uint64_t least, std::uint64_t most) const {
    return static_cast<T>(as([&](std::string_view word) { return parse_integer(word, least, most); }));
  }
  double number(double least, double most) const {
    return as([&](std::string_view word) { return parse_number(word, least, most); });
  }
  // One of `choices`, in any letter case.
  std::string_view choice(const Words& choices) const;
  // The same, as the enumerator in that place.
  template <class Enum>
  Enum one_of(const Words& choices) const {
    return static_cast<Enum>(std::ranges::find(choices, choice(choices)) - choices.begin());
  }
  // Made absolute, in the tree too.
  std::filesystem::path path(const std::filesystem::path& base) const;

 private:
  Field child(Node& node) const;
  void require_map() const;

  Node* node_;
  std::string path_;
};

// Turns a shorthand into the map that it stands for: `true` into {}, and `dcqcn` into {kind: dcqcn}.
void expand(Node& node);

}  // namespace verbatim::study
