// Prints what the library finds, on standard output.
#pragma once

#include "study/scenario.hpp"

namespace verbatim::study {

// On this machine, by becoming the program that looks.
[[noreturn]] void describe_machine();
// On a scenario's host. Returns an exit status.
int describe_host(const Scenario& scenario);

}  // namespace verbatim::study
