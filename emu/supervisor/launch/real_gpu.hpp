// Checks whether a run can use this machine's own GPU instead of the virtual one.
#pragma once

#include <string>

namespace verbatim::supervisor {

// Returns the reason, or an empty string if the GPU is usable.
std::string refusal_of_real_gpu();

}  // namespace verbatim::supervisor
