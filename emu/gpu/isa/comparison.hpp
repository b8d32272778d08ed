// The setp instruction, which the integer and float families share.
#pragma once

#include <cstdint>

#include "emu/gpu/isa/decoder.hpp"

namespace verbatim::gpu::isa {

// Exactly one of these relations holds between two values. A comparison operator is represented as the set of
// relations for which it is true.
enum Relation : std::uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

template <class T>
bool compare(T a, T b, std::uint32_t true_relations) {
  std::uint32_t relation = a == b ? kEqual : kUnordered;
  if (a < b) relation = kLess;
  if (a > b) relation = kGreater;
  return (true_relations & relation) != 0;
}

// Consumes the operators of a setp whose operands have `type`, and emits the instruction. `comparison` must
// call compare() for that type. Its inputs are the two operands, the set of relations, and `extra_input`, in
// which the float family passes its modifiers.
void decode_setp(Decoder& decoder, const Type& type, Instruction::Execute comparison,
                 Slot extra_input = kNoRegister);

}  // namespace verbatim::gpu::isa
