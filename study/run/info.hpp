// Implements `verbatim info`, which prints the NICs, GPUs and transports that the gdaki library finds. A
// separate program does the probing and writes to standard output.
#pragma once

#include "study/scenario.hpp"

namespace verbatim::study {

// Describes the real machine, by replacing this process with the info program.
[[noreturn]] void describe_machine();
// Describes an emulated host of the scenario. Returns an ExitStatus.
int describe_host(const Scenario& scenario);

}  // namespace verbatim::study
