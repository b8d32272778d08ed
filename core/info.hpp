#pragma once

#include <string>

namespace gdaki {

// This machine's GPUs, NICs, transports, kinds of memory and doorbell modes, with the reason for each one
// that is missing. It tries each of them.
std::string describe_machine();

}  // namespace gdaki
