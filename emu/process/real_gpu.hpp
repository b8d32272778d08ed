#pragma once

#include <string>

namespace verbatim::process {

// Why this machine's own GPU cannot be used; empty if it can.
std::string refusal_of_real_gpu();

}  // namespace verbatim::process
