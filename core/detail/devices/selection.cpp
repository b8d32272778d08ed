#include "core/detail/devices/selection.hpp"

#include <algorithm>
#include <cstdlib>
#include <sstream>

namespace gdaki::detail {

Selection::Selection(const char* variable) {
  const char* text = std::getenv(variable);
  const std::string value = text != nullptr ? text : "";
  if (value.empty() || value == "all") return;
  setting_ = variable + ("=" + value);
  excludes_ = value.starts_with('^');
  std::istringstream list(value.substr(excludes_ ? 1 : 0));
  // UCX's names for NICs end in the port, of which mlx5 devices have one.
  for (std::string name; std::getline(list >> std::ws, name, ',');)
    names_.push_back(name.ends_with(":1") ? name.substr(0, name.size() - 2) : name);
}

std::string Selection::refusal_of(const std::string& name) const {
  const bool listed = std::ranges::find(names_, name) != names_.end();
  return listed != excludes_ ? "" : setting_ + " leaves it out";
}

}  // namespace gdaki::detail
