// Integer multiplication, which the integer and carry families share.
#pragma once

#include "emu/gpu/isa/decoder.hpp"

namespace verbatim::gpu::isa {

// Consumes .lo, .hi or .wide, and returns the function that executes a multiply-add, a * b + c, on the
// instruction's first three inputs. The modifier says whether the low half, the high half or all of the
// product is used. For a plain mul, the caller passes the constant 0 as c.
Instruction::Execute consume_multiply_mode(Decoder& decoder, const Type& type);

}  // namespace verbatim::gpu::isa
