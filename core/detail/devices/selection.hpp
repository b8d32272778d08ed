#pragma once

#include <string>
#include <vector>

namespace gdaki::detail {

// An environment variable that restricts a choice, as UCX's do: `all`, `a,b`, or `^a,b` for all but those.
class Selection {
 public:
  explicit Selection(const char* variable);

  const std::vector<std::string>& names() const { return names_; }
  // Empty if `name` is allowed.
  std::string refusal_of(const std::string& name) const;

 private:
  std::string setting_;
  std::vector<std::string> names_;
  bool excludes_ = true;
};

}  // namespace gdaki::detail
