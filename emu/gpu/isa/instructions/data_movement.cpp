// Moves and conversions between registers: mov, selp, cvt between integer types, cvta and isspacep.
//
// Some of them set `counter_use`, which says what an instruction does to a loop counter. With it, a warp can
// skip the iterations of a polling loop that only counts while it waits (see sm/loop_counters.hpp).
#include <algorithm>

#include "emu/gpu/isa/families.hpp"
#include "emu/gpu/isa/lanewise.hpp"
#include "emu/gpu/isa/special_registers.hpp"

namespace verbatim::gpu::isa {
namespace {

u64 copy_bits(u64 value) { return value; }
// A predicate register always holds 0 or 1, although PTX also writes true as -1.
bool copy_predicate(bool value) { return value; }
u64 select_value(u64 if_true, u64 if_false, bool predicate) { return predicate ? if_true : if_false; }

// cvta, cvta.to and isspacep. `window` is the value of a Window, which is the part of the generic address
// space where one state space appears. See memory/generic_address.hpp.
u64 convert_to_generic(u64 address, u64 window) {
  return to_generic_address(static_cast<Window>(window), address);
}
u64 convert_from_generic(u64 address, u64 window) {
  return static_cast<Window>(window) == Window::kGlobal ? address : offset_in_window(address);
}
bool is_in_state_space(u64 address, u64 window) { return window_of(address) == static_cast<Window>(window); }

// Returns the bits of `value` under `mask`, with `sign_bit` extended. `sign_bit` is the top bit of the mask
// for a signed type, and 0 for an unsigned type.
u64 truncate_and_extend(u64 value, u64 mask, u64 sign_bit) { return ((value & mask) ^ sign_bit) - sign_bit; }

// cvt between integer types. One formula serves every pair of types, so the loop over lanes has no branch.
// The mask and the sign bit are those of the narrower of the two types.
u64 convert_integer(u64 value, u64 narrower_mask, u64 narrower_sign_bit, u64 result_mask) {
  return truncate_and_extend(value, narrower_mask, narrower_sign_bit) & result_mask;
}

// Encodes an integer type as one number, so that it can be an operand: its width, negated if the type is
// signed. For example, s16 is -16. This is unrelated to the packing of elements by mov, below.
u64 pack_integer_type(const Type& type) { return type.is_signed() ? -u64{type.bits()} : u64{type.bits()}; }

// Returns the value that a register's contents, `bits`, have in the type that pack_integer_type() encoded as
// `packed_type`. `unused_bits` is a count: how many of the register's top bits lie outside that type.
__int128_t value_as_packed_type(u64 bits, std::int32_t packed_type) {
  const int unused_bits = 64 - std::abs(packed_type);
  const bool is_signed = packed_type < 0;
  if (is_signed) return static_cast<std::int64_t>(bits << unused_bits) >> unused_bits;
  return (bits << unused_bits) >> unused_bits;
}

// cvt.sat. The types come from pack_integer_type().
u64 convert_integer_saturating(u64 bits, std::int32_t result_type, std::int32_t source_type) {
  const bool is_result_signed = result_type < 0;
  const int magnitude_bits = is_result_signed ? -result_type - 1 : result_type;
  const __int128_t max = (__int128_t{1} << magnitude_bits) - 1;
  const __int128_t min = is_result_signed ? -max - 1 : 0;
  return static_cast<u64>(std::clamp(value_as_packed_type(bits, source_type), min, max));
}

// mov d, {a, b, ...}. The first element goes into the lowest bits.
void execute_pack(Warp& warp, const Instruction& instruction, LaneMask active) {
  const u32 element_bits = 8U * instruction.element_bytes;
  const u64 element_mask = low_bit_mask(element_bits);
  for_each_lane(active, [&](unsigned lane) {
    u64 packed = 0;
    for (u32 index = 0; index < instruction.element_count; ++index)
      packed |= (warp.values(instruction.inputs[index])[lane] & element_mask) << (element_bits * index);
    warp.values(instruction.outputs[0])[lane] = packed;
  });
}

// mov {a, b, ...}, d.
void execute_unpack(Warp& warp, const Instruction& instruction, LaneMask active) {
  const u32 element_bits = 8U * instruction.element_bytes;
  for_each_lane(active, [&](unsigned lane) {
    const u64 packed = warp.values(instruction.inputs[0])[lane];
    for (u32 index = 0; index < instruction.element_count; ++index)
      warp.values(instruction.outputs[index])[lane] = packed >> (element_bits * index);
  });
}

using Elements = std::span<const ptx::Operand>;

void check_element_count(u32 packed_bytes, Elements elements) {
  if (elements.empty() || elements.size() > Instruction::Slots().size() ||
      packed_bytes % elements.size() != 0)
    Decoder::reject("the number of elements");
}

void set_element_layout(Instruction& instruction, u32 packed_bytes, Elements elements) {
  instruction.element_count = static_cast<u8>(elements.size());
  instruction.element_bytes = static_cast<u8>(packed_bytes / elements.size());
}

void emit_pack(Decoder& decoder, Slot packed, u32 packed_bytes, Elements elements) {
  check_element_count(packed_bytes, elements);
  Instruction::Slots inputs{};
  for (std::size_t index = 0; index < elements.size(); ++index)
    inputs.at(index) = decoder.source(elements[index]);
  Instruction& instruction =
      decoder.emit(elements.size() == 1 ? &lanewise<copy_bits> : &execute_pack, {packed});
  instruction.inputs = inputs;
  set_element_layout(instruction, packed_bytes, elements);
}

void emit_unpack(Decoder& decoder, Slot packed, u32 packed_bytes, Elements elements) {
  check_element_count(packed_bytes, elements);
  Instruction::Slots outputs{};
  for (std::size_t index = 0; index < elements.size(); ++index)
    outputs.at(index) = decoder.destination(elements[index]);
  Instruction& instruction = decoder.emit(&execute_unpack, /*outputs=*/{}, {packed});
  instruction.outputs = outputs;
  set_element_layout(instruction, packed_bytes, elements);
}

// A 128-bit register is stored as two of 64 bits, so mov.b128 becomes one Instruction for each half.
void decode_128_bit_move(Decoder& decoder) {
  const bool is_unpack = decoder.operand_items(0).size() > 1;
  const Slot wide = decoder.wide_register(decoder.operand(is_unpack ? 1 : 0));
  const Elements elements = decoder.operand_items(is_unpack ? 0 : 1);
  const std::size_t elements_per_half = elements.size() / 2;
  for (const u32 half : {0U, 1U}) {
    const Elements half_elements = elements.subspan(half * elements_per_half, elements_per_half);
    if (elements.size() == 1) {
      decoder.emit(&lanewise<copy_bits>, {wide + half}, {decoder.wide_register(elements[0]) + half});
    } else if (is_unpack) {
      emit_unpack(decoder, wide + half, sizeof(u64), half_elements);
    } else {
      emit_pack(decoder, wide + half, sizeof(u64), half_elements);
    }
  }
}

void decode_move(Decoder& decoder) {
  const Type type = decoder.consume_type();
  const ptx::Operand& source = decoder.operand(1);
  if (type.is_128_bit()) {
    decode_128_bit_move(decoder);
  } else if (decoder.operand(0).kind == ptx::Operand::Kind::kList) {
    emit_unpack(decoder, decoder.source(1), type.bytes, decoder.operand_items(0));
  } else if (source.kind == ptx::Operand::Kind::kList) {
    emit_pack(decoder, decoder.destination(0), type.bytes, source.items);
  } else {
    // A special register is read straight into the destination, which saves a step.
    const bool may_be_special = !decoder.translator().is_declared_in_function(source.name);
    if (may_be_special && try_emit_special_register_read(decoder, source.name, decoder.destination(0)))
      return;
    const Instruction::Execute execute =
        type.is_predicate() ? &lanewise<copy_predicate> : &lanewise<copy_bits>;
    decoder.emit_simple(execute, type, /*source_count=*/1).counter_use = CounterUse::kCopy;
  }
}

void decode_integer_conversion(Decoder& decoder) {
  const Type result_type = decoder.consume_type();
  const Type source_type = decoder.consume_type();
  if (result_type.is_128_bit() || source_type.is_128_bit()) Decoder::reject("its type");
  if (decoder.consume("sat")) {
    decoder.emit_simple(
        &lanewise<convert_integer_saturating>, source_type, /*source_count=*/1,
        {decoder.constant(pack_integer_type(result_type)), decoder.constant(pack_integer_type(source_type))});
    return;
  }
  const Type& narrower = result_type.bytes <= source_type.bytes ? result_type : source_type;
  const Slot narrower_mask = decoder.constant(low_bit_mask(narrower.bits()));
  const Slot narrower_sign_bit = decoder.constant(narrower.is_signed() ? u64{1} << (narrower.bits() - 1) : 0);
  // The destination may be wider than the result's type. A signed result then keeps its extended sign.
  const Slot result_mask =
      decoder.constant(result_type.is_signed() ? UINT64_MAX : low_bit_mask(result_type.bits()));
  Instruction& instruction = decoder.emit_simple(&lanewise<convert_integer>, source_type, /*source_count=*/1,
                                                 {narrower_mask, narrower_sign_bit, result_mask});
  // For skipping loop iterations, the conversion counts as an AND with input 1, the narrower type's mask.
  instruction.counter_use = CounterUse::kMask;
}

// Consumes the state space of cvta or isspacep, and returns a constant that holds its Window.
Slot consume_window_as_constant(Decoder& decoder) {
  Window window = Window::kGlobal;
  if (!decoder.consume_one_of({"shared", "shared::cta"}).empty()) window = Window::kShared;
  if (decoder.consume("local")) window = Window::kLocal;
  if (!decoder.consume_one_of({"param", "param::entry"}).empty()) window = Window::kParameters;
  // Constant memory is part of global memory here. That works for cvta, but isspacep.const is unsupported.
  const bool is_global = decoder.consume("global");
  if (!is_global && decoder.mnemonic() == "cvta") decoder.consume("const");
  return decoder.constant(static_cast<u64>(window));
}

}  // namespace

bool decode_data_movement(Decoder& decoder) {
  const std::string_view mnemonic = decoder.mnemonic();
  if (mnemonic == "mov") {
    decode_move(decoder);
  } else if (mnemonic == "selp") {
    const Type type = decoder.consume_type();
    decoder.emit_simple(&lanewise<select_value>, type, /*source_count=*/3).counter_use = CounterUse::kSelect;
  } else if (mnemonic == "cvt" && !decoder.has_float_type()) {
    decode_integer_conversion(decoder);
  } else if (mnemonic == "cvta") {
    const Slot window = consume_window_as_constant(decoder);
    const Instruction::Execute execute =
        decoder.consume("to") ? &lanewise<convert_from_generic> : &lanewise<convert_to_generic>;
    decoder.emit_simple(execute, decoder.consume_type(), /*source_count=*/1, {window});
  } else if (mnemonic == "isspacep") {
    const Slot window = consume_window_as_constant(decoder);
    const Type address_type{.name = "u64", .bytes = sizeof(Address)};
    decoder.emit_simple(&lanewise<is_in_state_space>, address_type, /*source_count=*/1, {window});
  } else {
    return false;
  }
  return true;
}

}  // namespace verbatim::gpu::isa
