#pragma once

#include <cstdint>

namespace verbatim::cuda {

// Something that kept a process from being served as hardware would serve it.
enum class Problem : std::uint8_t {
  kBadInput,     // the user's set-up: missing PTX, a host that does not exist
  kUnsupported,  // Verbatim or the machine lacks something
  kWarning,
};

}  // namespace verbatim::cuda
