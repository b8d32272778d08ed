// Decoding that all the memory instructions share: the address operand, and the modifiers of PTX's memory
// consistency model. Memory is sequentially consistent here, so a fence only takes simulated time and informs
// the GPU's observer. The checker (emu/check), not the interpreter, finds a missing fence.
#pragma once

#include "emu/gpu/isa/decoder.hpp"
#include "emu/gpu/sm/warp.hpp"

namespace verbatim::gpu::isa {

// Returns the generic address of the instruction's memory operand for one lane.
inline Address operand_address(const Warp& warp, const Instruction& instruction, unsigned lane) {
  const Address address = warp.values(instruction.address_base)[lane] + instruction.address_offset;
  return to_generic_address(instruction.window, address);
}

// Each of these returns `fallback` if the instruction has no such modifier.
Scope consume_scope(Decoder& decoder, Scope fallback);
AccessType::Semantics consume_semantics(Decoder& decoder, AccessType::Semantics fallback);

void emit_fence(Decoder& decoder, const AccessType& type);

// Consumes the modifiers for ordering, caching and state space, and emits an instruction whose address is
// operand number `address_operand`. The caller then sets the instruction's inputs and outputs.
Instruction& emit_memory_access(Decoder& decoder, Instruction::Execute execute, AccessType::Kind kind,
                                std::size_t address_operand);

}  // namespace verbatim::gpu::isa
