#include "core/detail/devices/env_filter.hpp"

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <string_view>

namespace gdaki::detail {

EnvFilter::EnvFilter(const char* variable) {
  const char* text = std::getenv(variable);
  const std::string value = text != nullptr ? text : "";
  if (value.empty() || value == "all") return;
  assignment_ = variable + ("=" + value);
  is_deny_list_ = value.starts_with('^');
  std::istringstream list(is_deny_list_ ? value.substr(1) : value);
  // UCX's names for NICs end with a port number. An mlx5 device has only port 1.
  constexpr std::string_view kPortSuffix = ":1";
  for (std::string name; std::getline(list >> std::ws, name, ',');) {
    if (name.ends_with(kPortSuffix)) name.resize(name.size() - kPortSuffix.size());
    names_.push_back(name);
  }
}

bool EnvFilter::allows(const std::string& name) const {
  const bool is_listed = std::ranges::find(names_, name) != names_.end();
  return is_deny_list_ ? !is_listed : is_listed;
}

std::string EnvFilter::exclusion_reason(const std::string& name) const {
  return allows(name) ? "" : assignment_ + " leaves it out";
}

}  // namespace gdaki::detail
