// Integer multiplication, which the integer and carry families share.
#pragma once

#include "emu/gpu/isa/decoder.hpp"

namespace verbatim::gpu::isa {

// Consumes .lo, .hi or .wide, and returns an Execute that adds input 2 to that part of the product of inputs
// 0 and 1.
Instruction::Execute consume_multiply_mode(Decoder& decoder, const Type& type);

}  // namespace verbatim::gpu::isa
