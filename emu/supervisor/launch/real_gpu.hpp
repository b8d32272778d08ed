#pragma once

#include <string>

namespace verbatim::supervisor {

// Why this machine's own GPU cannot be used; empty if it can.
std::string refusal_of_real_gpu();

}  // namespace verbatim::supervisor
