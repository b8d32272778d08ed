// PTX's read-only special registers, such as %tid.x and %clock64, which give a thread its position and the
// time. To add one, add a row to the table in special_registers.cpp.
#pragma once

#include <string_view>

#include "emu/gpu/isa/decoder.hpp"

namespace verbatim::gpu::isa {

// Emits an instruction that copies the special register into `destination`. Returns false, and emits nothing,
// if there is no special register of that name.
bool try_emit_special_register_read(Decoder& decoder, std::string_view name, Slot destination);

}  // namespace verbatim::gpu::isa
