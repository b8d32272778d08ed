// Reports what gdaki can use on this machine. `verbatim info` prints this report.
#pragma once

#include <string>

namespace gdaki {

// Tries every GPU, NIC, transport, kind of memory and doorbell mode. Returns one line for each, which says
// that it works or gives the reason why it does not.
std::string describe_machine();

}  // namespace gdaki
