#pragma once

#include <cstdint>

#include "emu/gpu/isa/decoder.hpp"

namespace verbatim::gpu::isa {

// A comparison operator is the set of relations for which it holds.
enum Relation : std::uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

template <class T>
bool compare(T a, T b, std::uint32_t relations) {
  std::uint32_t relation = a == b ? kEqual : kUnordered;
  if (a < b) relation = kLess;
  if (a > b) relation = kGreater;
  return (relations & relation) != 0;
}

// `comparison` runs `compare` for the type. `mode` is its fourth input.
void decode_setp(Decoder& decoder, const Type& type, Instruction::Execute comparison, Slot mode = 0);

}  // namespace verbatim::gpu::isa
