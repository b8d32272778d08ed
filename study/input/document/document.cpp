#include "study/input/document/document.hpp"

#include <utility>

#include "study/input/text/strings.hpp"

namespace verbatim::study {

const Node* Node::find(std::string_view child_key) const {
  if (kind != Kind::kMap) return nullptr;
  for (const Node& child : children) {
    if (child.key == child_key) return &child;
  }
  // The keys under `env` are the names of environment variables, which are case-sensitive.
  if (key == "env") return nullptr;
  for (const Node& child : children) {
    if (equals_ignoring_case(child.key, child_key)) return &child;
  }
  return nullptr;
}

Node* Node::find(std::string_view child_key) {
  return const_cast<Node*>(std::as_const(*this).find(child_key));
}

Node& Node::add_child(std::string_view child_key) {
  return children.emplace_back(Node{.location = location, .key = std::string(child_key)});
}

}  // namespace verbatim::study
