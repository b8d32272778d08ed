// The list of instruction families. Each family is one file in instructions/, which both decodes and executes
// its opcodes. To add an instruction, edit the file of its family. To add a family, write a new file, and add
// its function to both lists below.
#pragma once

#include <array>

namespace verbatim::gpu::isa {

class Decoder;

// Each function returns false, and consumes no modifier, if the instruction is not in its family.
bool decode_atomic(Decoder& decoder);
bool decode_barrier(Decoder& decoder);
bool decode_bits(Decoder& decoder);
bool decode_branch(Decoder& decoder);
bool decode_bulk_copy(Decoder& decoder);
bool decode_call(Decoder& decoder);
bool decode_carry(Decoder& decoder);
bool decode_data_movement(Decoder& decoder);
bool decode_fence(Decoder& decoder);
bool decode_float(Decoder& decoder);
bool decode_fp8(Decoder& decoder);
bool decode_integer(Decoder& decoder);
bool decode_load_store(Decoder& decoder);
bool decode_warp_collective(Decoder& decoder);

// The first family that accepts an instruction decodes it. The order matters where families share an opcode.
inline constexpr std::array kFamilies{
    &decode_fp8,  // Before data_movement and float, which also have cvt.
    &decode_data_movement,
    &decode_load_store,
    &decode_atomic,
    &decode_fence,
    &decode_bulk_copy,
    &decode_branch,
    &decode_call,
    &decode_warp_collective,  // Before barrier, because bar.warp.sync is a collective.
    &decode_barrier,
    &decode_float,  // Before carry and integer, which have add, mul and others.
    &decode_carry,  // Before integer, which has add, sub and mad without .cc.
    &decode_integer,
    &decode_bits,
};

}  // namespace verbatim::gpu::isa
