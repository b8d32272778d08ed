#include "study/input/document/field.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace verbatim::study {
namespace {

std::string describe_node(const Node& node) {
  switch (node.kind) {
    case Node::Kind::kNull: return "nothing";
    case Node::Kind::kScalar: return fmt::format("'{}'", node.text);
    case Node::Kind::kList: return "a list";
    default: return "a map";
  }
}

}  // namespace

std::string Field::location() const {
  return key_path_.empty() ? node_->location : node_->location + ": " + key_path_;
}

void Field::fail(const std::string& message) const { throw InputError(location(), message); }

Field Field::child(Node& node) const {
  return {node, key_path_.empty() ? node.key : key_path_ + "." + node.key};
}

void Field::require_map() const {
  if (node_->kind == Node::Kind::kNull) node_->kind = Node::Kind::kMap;
  if (node_->kind != Node::Kind::kMap)
    fail(fmt::format("expected a map, written as {{key: value}}, not {}", describe_node(*node_)));
}

// Also rewrites each key in the letter case that `known_keys` has.
void Field::check_keys(const Words& known_keys) const {
  for (const Field& entry : entries()) {
    std::string& key = entry.node_->key;
    if (is_one_of(key, known_keys)) continue;
    const auto match = std::ranges::find_if(
        known_keys, [&](std::string_view known) { return equals_ignoring_case(known, key); });
    if (match == known_keys.end()) {
      // YAML reads `{rate:400G}` as one key with no value.
      const std::string remedy =
          has_substring(key, ":") ? "Put a space after the colon" : suggest_choices(key, known_keys);
      entry.fail(fmt::format("unknown key '{}'. {}", key, remedy));
    }
    if (std::ranges::count(node_->children, *match, &Node::key) > 0)
      entry.fail(fmt::format("'{}' is given twice. Remove one", *match));
    key = *match;
  }
}

Field Field::require(std::string_view key, std::string_view example) const {
  if (!has(key)) fail(fmt::format("'{0}' is missing. Add it, as in `{0}: {1}`", key, example));
  return child(*node_->find(key));
}

// Adds the key to the tree if it is absent, so that the tree ends up with every default.
Field Field::get(std::string_view key, std::string_view default_value) const {
  if (!has(key)) {
    Node& added = node_->add_child(key);
    added.kind = default_value.empty() ? Node::Kind::kNull : Node::Kind::kScalar;
    added.text = default_value;
  }
  return child(*node_->find(key));
}

Field Field::section(std::string_view key, const Words& known_keys) const {
  Field map = get(key);
  map.check_keys(known_keys);
  return map;
}

std::vector<Field> Field::entries() const {
  require_map();
  std::vector<Field> fields;
  for (Node& entry : node_->children) fields.push_back(child(entry));
  return fields;
}

std::vector<Field> Field::items() const {
  if (node_->kind == Node::Kind::kNull) node_->kind = Node::Kind::kList;
  if (node_->kind != Node::Kind::kList) {
    fail(fmt::format("expected a list, written as [a, b] or with a dash before each item, not {}",
                     describe_node(*node_)));
  }
  std::vector<Field> fields;
  for (Node& item : node_->children) {
    // A key path identifies an item by its name if it has one, and otherwise by its index.
    const Node* name = item.find("name");
    const bool has_name = name != nullptr && !name->text.empty();
    const std::string label = has_name ? name->text : std::to_string(fields.size());
    fields.emplace_back(item, key_path_ + "." + label);
  }
  return fields;
}

const std::string& Field::text() const {
  if (node_->kind == Node::Kind::kScalar) return node_->text;
  const char* remedy = node_->kind == Node::Kind::kNull ? "Give one, or remove the key"
                                                        : "Put text with braces or brackets in quotes";
  fail(fmt::format("expected one value, not {}. {}", describe_node(*node_), remedy));
}

std::string_view Field::as_choice(const Words& choices) const { return choices[as_choice_index(choices)]; }

std::size_t Field::as_choice_index(const Words& choices) const {
  const std::string word = to_lower(text());
  const auto match = std::ranges::find(choices, word);
  if (match == choices.end())
    fail(fmt::format("unknown value '{}'. {}", text(), suggest_choices(word, choices)));
  return static_cast<std::size_t>(match - choices.begin());
}

std::filesystem::path Field::as_path(const std::filesystem::path& base_folder) const {
  node_->text = absolute(base_folder / text()).lexically_normal();
  return node_->text;
}

bool Field::expand_if_enabled(const Words& known_keys) const {
  if (node_->kind == Node::Kind::kScalar && !as_boolean()) return false;
  expand_shorthand(*node_);
  check_keys(known_keys);
  return true;
}

void expand_shorthand(Node& node) {
  if (node.kind == Node::Kind::kScalar && !is_boolean(node.text)) {
    Node& kind = node.add_child("kind");
    kind.kind = Node::Kind::kScalar;
    kind.text = node.text;
  }
  if (node.kind != Node::Kind::kList) node.kind = Node::Kind::kMap;
}

}  // namespace verbatim::study
