// Checks whether a run can use this machine's own GPU instead of the virtual one.
#pragma once

#include <string>

namespace verbatim::supervisor {

// Returns the reason, or an empty string if the GPU is usable.
std::string why_real_gpu_is_unusable();

}  // namespace verbatim::supervisor
