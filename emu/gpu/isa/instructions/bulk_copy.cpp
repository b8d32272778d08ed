// cp.async.bulk from shared to global memory. The copy completes immediately, and commit_group and wait_group
// do nothing. The copy cannot be put off until one of those, because code that uses it to write WQEs to a
// NIC's BlueFlame register executes neither.
#include "emu/gpu/isa/families.hpp"
#include "emu/gpu/isa/lanewise.hpp"
#include "emu/gpu/isa/memory_operand.hpp"
#include "emu/gpu/memory/memory_port.hpp"

namespace verbatim::gpu::isa {
namespace {

// The memory operand is the destination. The inputs are the source's base, the source's offset and the size.
void execute_bulk_copy(Warp& warp, const Instruction& instruction, LaneMask active) {
  // PTX requires the size and both addresses to be multiples of this.
  constexpr std::size_t kChunkBytes = 16;
  MemoryPort port(warp, instruction);
  for_each_lane(active, [&](unsigned lane) {
    const auto input = [&](std::size_t index) { return warp.values(instruction.inputs[index])[lane]; };
    const Address source = to_generic_address(Window::kShared, input(0) + input(1));
    const Address destination = operand_address(warp, instruction, lane);
    const auto size = static_cast<u32>(input(2));
    for (u32 offset = 0; offset < size; offset += kChunkBytes) {
      std::array<std::byte, kChunkBytes> chunk;
      port.load(lane_bit(lane), source + offset, chunk);
      port.store(lane, destination + offset, chunk);
    }
  });
}

}  // namespace

// The form is "cp.async.bulk.global.shared::cta.bulk_group [destination], [source], size".
bool decode_bulk_copy(Decoder& decoder) {
  if (decoder.mnemonic() != "cp") return false;
  if (!decoder.consume("async") || !decoder.consume("bulk")) Decoder::reject();
  if (decoder.consume("commit_group") || decoder.consume("wait_group")) {
    decoder.consume("read");
    decoder.emit(&execute_nothing);
    return true;
  }
  if (!decoder.consume("bulk_group") || !decoder.consume("shared::cta")) Decoder::reject("its direction");
  const ptx::Operand& source = decoder.operand(1);
  const Slot source_base = decoder.translator().find_symbol(source.name).slot;
  const Slot source_offset = decoder.constant(source.value);
  const Slot size = decoder.source(2);
  Instruction& instruction =
      emit_memory_access(decoder, &execute_bulk_copy, AccessType::Kind::kStore, /*address_operand=*/0);
  instruction.inputs = {source_base, source_offset, size};
  instruction.access = {.kind = AccessType::Kind::kStore,
                        .semantics = AccessType::Semantics::kRelaxed,
                        .scope = Scope::kSystem,
                        .proxy = AccessType::Proxy::kAsync};
  instruction.needs_exact_time = true;
  return true;
}

}  // namespace verbatim::gpu::isa
