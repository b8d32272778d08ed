#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

namespace verbatim::process {

// Something that kept a process from being served as hardware would serve it.
enum class Problem : std::uint8_t {
  kBadInput,     // the user's set-up: missing PTX, a host that does not exist
  kUnsupported,  // Verbatim or the machine lacks something
  kWarning,
};

class Observer {
 public:
  virtual ~Observer() = default;
  virtual void problem(Problem kind, std::uint32_t job, std::uint32_t rank, pid_t pid,
                       const std::string& message) = 0;
};

}  // namespace verbatim::process
