// PTX gives nearly every value a register of its own, and each register takes 32 lanes of 8 bytes in every
// warp. Register allocation makes values that are never live at the same time share a register.
#pragma once

#include "emu/gpu/loader/decoded_function.hpp"

namespace verbatim::gpu {

// Renumbers the registers in `function.code`, and lowers `function.register_count` to match.
void allocate_registers(DecodedFunction& function);

}  // namespace verbatim::gpu
