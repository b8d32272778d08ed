#include "study/input/document/field.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace verbatim::study {
namespace {

std::string describe(const Node& node) {
  switch (node.kind) {
    case Node::Kind::kNull: return "nothing";
    case Node::Kind::kScalar: return fmt::format("'{}'", node.text);
    case Node::Kind::kList: return "a list";
    default: return "a map";
  }
}

}  // namespace

void expand(Node& node) {
  if (node.kind == Node::Kind::kScalar && !is_boolean(node.text)) {
    Node& kind = node.add("kind");
    kind.kind = Node::Kind::kScalar;
    kind.text = node.text;
  }
  if (node.kind != Node::Kind::kList) node.kind = Node::Kind::kMap;
}

void Field::fail(const std::string& message) const { throw InputError(place(), message); }

Field Field::child(Node& node) const { return {node, path_.empty() ? node.key : path_ + "." + node.key}; }

void Field::require_map() const {
  if (node_->kind == Node::Kind::kNull) node_->kind = Node::Kind::kMap;
  if (node_->kind != Node::Kind::kMap)
    fail(fmt::format("expected a map, written as {{key: value}}, not {}", describe(*node_)));
}

const Field& Field::with_keys(const Words& keys) const {
  for (const Field& entry : entries()) {
    const std::string& key = entry.node_->key;
    if (std::ranges::count(keys, key) > 0) continue;
    if (const auto known =
            std::ranges::find_if(keys, [&](std::string_view each) { return same_word(each, key); });
        known != keys.end()) {
      if (std::ranges::count(node_->children, *known, &Node::key) > 0)
        entry.fail(fmt::format("'{}' is given twice. Remove one", *known));
      entry.node_->key = *known;
      continue;
    }
    entry.fail(key.find(':') != std::string::npos
                   ? fmt::format("unknown key '{}'. Put a space after the colon", key)
                   : fmt::format("unknown key '{}'. {}", key, suggest(key, keys)));
  }
  return *this;
}

Field Field::required(std::string_view key, std::string_view example) const {
  if (!has(key)) fail(fmt::format("'{0}' is missing. Add it, as in `{0}: {1}`", key, example));
  return child(*node_->find(key));
}

Field Field::get(std::string_view key, std::string_view fallback) const {
  if (!has(key)) {
    Node& node = node_->add(key);
    node.kind = fallback.empty() ? Node::Kind::kNull : Node::Kind::kScalar;
    node.text = fallback;
  }
  return child(*node_->find(key));
}

Field Field::section(std::string_view key, const Words& keys) const { return get(key, {}).with_keys(keys); }

std::vector<Field> Field::list(std::string_view key) const { return get(key, {}).items(); }

std::vector<Field> Field::items() const {
  if (node_->kind == Node::Kind::kNull) node_->kind = Node::Kind::kList;
  if (node_->kind != Node::Kind::kList) {
    fail(fmt::format("expected a list, written as [a, b] or with a dash before each item, not {}",
                     describe(*node_)));
  }
  std::vector<Field> fields;
  for (Node& item : node_->children) {
    const Node* name = item.find("name");
    fields.emplace_back(
        item,
        path_ + "." + (name != nullptr && !name->text.empty() ? name->text : std::to_string(fields.size())));
  }
  return fields;
}

std::vector<Field> Field::entries() const {
  require_map();
  std::vector<Field> fields;
  for (Node& entry : node_->children) fields.push_back(child(entry));
  return fields;
}

const std::string& Field::text() const {
  if (node_->kind != Node::Kind::kScalar) {
    fail(fmt::format("expected one value, not {}{}", describe(*node_),
                     node_->kind == Node::Kind::kNull ? ". Give one, or remove the key"
                                                      : ". Put text with braces or brackets in quotes"));
  }
  return node_->text;
}

std::string_view Field::choice(const Words& choices) const {
  const std::string word = lower_case(text());
  if (const auto found = std::ranges::find(choices, word); found != choices.end()) return *found;
  fail(fmt::format("unknown value '{}'. {}", text(), suggest(word, choices)));
}

std::filesystem::path Field::path(const std::filesystem::path& base) const {
  node_->text = absolute(base / text()).lexically_normal();
  return node_->text;
}

}  // namespace verbatim::study
