// Parses GDAKI_TLS and GDAKI_NET_DEVICES, which restrict the transports and the NICs that gdaki may use.
#pragma once

#include <string>
#include <vector>

namespace gdaki::detail {

// A list of names in an environment variable, with UCX's syntax. `a,b` allows only a and b, and `^a,b` allows
// everything else. If the variable is unset, empty or `all`, every name is allowed.
class EnvFilter {
 public:
  explicit EnvFilter(const char* variable);

  const std::vector<std::string>& listed_names() const { return names_; }
  bool allows(const std::string& name) const;
  // Returns why `name` is not allowed, or an empty string if it is allowed.
  std::string exclusion_reason(const std::string& name) const;

 private:
  std::string assignment_;  // "VARIABLE=value", for messages.
  std::vector<std::string> names_;
  bool is_deny_list_ = true;
};

}  // namespace gdaki::detail
