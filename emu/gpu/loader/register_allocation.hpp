#pragma once

#include "emu/gpu/loader/routine.hpp"

namespace verbatim::gpu {

// PTX gives nearly every value a register of its own. This renames them so that values which are never live
// together share one, and lowers `routine.registers` to match.
void allocate_registers(Routine& routine);

}  // namespace verbatim::gpu
