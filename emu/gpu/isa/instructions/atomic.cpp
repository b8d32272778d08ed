// Atomic read-modify-write operations: atom, which returns the old value, and red, which does not.
#include <cstring>

#include "emu/gpu/isa/families.hpp"
#include "emu/gpu/isa/float_format.hpp"
#include "emu/gpu/isa/lanewise.hpp"
#include "emu/gpu/isa/memory_operand.hpp"
#include "emu/gpu/memory/memory_port.hpp"

namespace verbatim::gpu::isa {
namespace {

template <FloatFormat Format>
u64 atomic_add_float(u64 old, u64 b, u64 /*c*/) {
  return encode_float_bits(Format, decode_float_bits(Format, old) + decode_float_bits(Format, b));
}

u64 flush_subnormal_single(u64 bits) {
  constexpr u64 kSignBit = 1U << 31U;
  return is_subnormal(FloatFormat::kSingle, decode_float_bits(FloatFormat::kSingle, bits)) ? bits & kSignBit
                                                                                           : bits;
}

// In global memory, add.f32 flushes subnormal inputs and results to a zero of the same sign. In shared memory
// it keeps them (PTX manual, "atom").
u64 atomic_result(Instruction::AtomicOperation operation, Address address, u64 old, u64 b, u64 c) {
  if (operation == &atomic_add_float<FloatFormat::kSingle> && window_of(address) == Window::kGlobal)
    return flush_subnormal_single(operation(flush_subnormal_single(old), flush_subnormal_single(b), c));
  return operation(old, b, c);
}

// No other warp or device runs between the load and the store, which makes the pair atomic.
void execute_atomic(Warp& warp, const Instruction& instruction, LaneMask active) {
  MemoryPort port(warp, instruction);
  const std::size_t size = instruction.element_bytes;
  for_each_lane(active, [&](unsigned lane) {
    const Address address = operand_address(warp, instruction, lane);
    u64 old_value = 0;
    port.load(lane_bit(lane), address, std::as_writable_bytes(std::span(&old_value, 1)).first(size));
    const u64 new_value =
        atomic_result(instruction.atomic_operation, address, old_value,
                      warp.values(instruction.inputs[0])[lane], warp.values(instruction.inputs[1])[lane]);
    // An atomic that changes nothing, such as a failed compare-and-swap, counts only as a load. A loop that
    // waits for a lock then writes nothing, so its warp can stop running it until the lock changes (see
    // sm/spin_detector.hpp).
    if (std::memcmp(&old_value, &new_value, size) != 0)
      port.store(lane, address, std::as_bytes(std::span(&new_value, 1)).first(size));
    warp.values(instruction.outputs[0])[lane] = old_value;
  });
}

template <class T>
Instruction::AtomicOperation integer_atomic_operation(std::string_view name) {
  if (name == "add") return [](u64 old, u64 b, u64) { return old + b; };
  if (name == "and") return [](u64 old, u64 b, u64) { return old & b; };
  if (name == "or") return [](u64 old, u64 b, u64) { return old | b; };
  if (name == "xor") return [](u64 old, u64 b, u64) { return old ^ b; };
  if (name == "exch") return [](u64, u64 b, u64) { return b; };
  if (name == "cas")
    return [](u64 old, u64 b, u64 c) { return from_bits<T>(old) == from_bits<T>(b) ? c : old; };
  if (name == "min") return [](u64 old, u64 b, u64) { return from_bits<T>(b) < from_bits<T>(old) ? b : old; };
  if (name == "max") return [](u64 old, u64 b, u64) { return from_bits<T>(b) > from_bits<T>(old) ? b : old; };
  // inc and dec count within the range from 0 to b, and wrap around at its ends.
  if (name == "inc")
    return [](u64 old, u64 b, u64) { return from_bits<T>(old) >= from_bits<T>(b) ? 0 : old + 1; };
  if (name == "dec")
    return [](u64 old, u64 b, u64) { return old == 0 || from_bits<T>(old) > from_bits<T>(b) ? b : old - 1; };
  Decoder::reject("its operation");
}

template <FloatFormat Format>
u64 atomic_add_pair(u64 old, u64 b, u64 c) {
  const u64 upper = atomic_add_float<Format>(old >> kPairElementBits, b >> kPairElementBits, c);
  return (upper << kPairElementBits) | atomic_add_float<Format>(old, b, c);
}

Instruction::AtomicOperation float_atomic_add(const Type& type) {
  using enum FloatFormat;
  switch (float_format_of(type)) {
    case kHalf: return type.is_pair() ? &atomic_add_pair<kHalf> : &atomic_add_float<kHalf>;
    case kBfloat: return type.is_pair() ? &atomic_add_pair<kBfloat> : &atomic_add_float<kBfloat>;
    case kSingle: return &atomic_add_float<kSingle>;
    default: return &atomic_add_float<kDouble>;
  }
}

}  // namespace

// The forms are "atom.op d, [address], b", "atom.cas d, [address], b, c" and "red.op [address], b".
bool decode_atomic(Decoder& decoder) {
  if (decoder.mnemonic() != "atom" && decoder.mnemonic() != "red") return false;
  const bool has_result = decoder.mnemonic() == "atom";
  const std::string_view name =
      decoder.consume_one_of({"add", "and", "or", "xor", "exch", "cas", "min", "max", "inc", "dec"});
  const Type type = decoder.consume_type();
  // PTX requires .noftz (do not flush subnormals to zero) on 16-bit floats, so it selects nothing.
  decoder.consume("noftz");
  const auto choose_integer_operation = [&]<class T>(T) { return integer_atomic_operation<T>(name); };
  const Instruction::AtomicOperation operation = type.is_float() && name == "add"
                                                     ? float_atomic_add(type)
                                                     : for_integer_type(type, choose_integer_operation);

  const std::size_t address_operand = has_result ? 1 : 0;
  const Slot operand_b = decoder.source(address_operand + 1, type.name);
  // Only cas has an operand c. execute_atomic() always reads two inputs, so the other operations get b again,
  // and ignore it.
  const Slot operand_c = name == "cas" ? decoder.source(address_operand + 2, type.name) : operand_b;
  const Slot result = has_result ? decoder.destination(0) : kNoRegister;
  Instruction& instruction =
      emit_memory_access(decoder, &execute_atomic, AccessType::Kind::kAtomic, address_operand);
  instruction.inputs = {operand_b, operand_c};
  instruction.outputs = {result};
  instruction.element_bytes = static_cast<u8>(type.bytes);
  instruction.atomic_operation = operation;
  return true;
}

}  // namespace verbatim::gpu::isa
