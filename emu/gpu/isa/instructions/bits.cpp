// Logic, shifts and bit fields: and, or, xor, not, lop3, shl, shr, shf, prmt, bfi, bfe, popc, clz, brev and
// bfind.
#include <algorithm>

#include "emu/gpu/isa/families.hpp"
#include "emu/gpu/isa/lanewise.hpp"

namespace verbatim::gpu::isa {
namespace {

template <class T>
constexpr u32 kBitWidth = 8 * sizeof(T);

// The low bits of these results depend only on the low bits of the operands, so one function serves all
// types.
u64 bit_and(u64 a, u64 b) { return a & b; }
u64 bit_or(u64 a, u64 b) { return a | b; }
u64 bit_xor(u64 a, u64 b) { return a ^ b; }
u64 shift_left(u64 value, u32 count) { return count >= 64 ? 0 : value << count; }

// lop3. Bit 4a + 2b + c of the truth table is the result for the input bits a, b and c.
u32 logic_of_three(u32 a, u32 b, u32 c, u32 truth_table) {
  u32 result = 0;
  for (u32 row = 0; row < 8; ++row) {
    const auto bits_that_match_row = [&](u32 input, u32 weight) {
      return (row & weight) != 0 ? input : ~input;
    };
    if (((truth_table >> row) & 1) != 0)
      result |= bits_that_match_row(a, 4) & bits_that_match_row(b, 2) & bits_that_match_row(c, 1);
  }
  return result;
}

template <class T>
T shift_right(T value, u32 count) {
  if (count >= kBitWidth<T>) return std::cmp_less(value, 0) ? static_cast<T>(-1) : T{0};
  return static_cast<T>(value >> count);
}

// shf shifts the 64 bits high:low. A left shift returns the upper half, and a right shift the lower half.
u32 funnel_shift_distance(u32 count, bool clamps) { return clamps ? std::min(count, 32U) : count % 32; }

template <bool Clamps>
u32 funnel_shift_left(u32 low, u32 high, u32 count) {
  const u64 both = (u64{high} << 32) | low;
  return static_cast<u32>((both << funnel_shift_distance(count, Clamps)) >> 32);
}

template <bool Clamps>
u32 funnel_shift_right(u32 low, u32 high, u32 count) {
  const u64 both = (u64{high} << 32) | low;
  return static_cast<u32>(both >> funnel_shift_distance(count, Clamps));
}

// prmt. Each 4-bit selector gives one byte of the result. Its low three bits choose a byte of high:low, and
// its top bit replaces that byte with copies of the byte's sign.
u32 permute_bytes(u32 low, u32 high, u32 selectors) {
  const u64 source_bytes = (u64{high} << 32) | low;
  u32 result = 0;
  for (u32 index = 0; index < 4; ++index) {
    const u32 selector = selectors >> (4 * index);
    const u32 source_index = selector & 0b0111;
    const bool replicates_sign = (selector & 0b1000) != 0;
    u32 byte = (source_bytes >> (8 * source_index)) & 0xff;
    if (replicates_sign) byte = byte >= 0x80 ? 0xff : 0;
    result |= byte << (8 * index);
  }
  return result;
}

// bfi.
u64 insert_bit_field(u64 field, u64 base, u8 position, u8 length) {
  const u64 mask = shift_left(low_bit_mask(length), position);
  return (base & ~mask) | (shift_left(field, position) & mask);
}

// bfe. A signed type extends the sign of the field.
template <class T>
u64 extract_bit_field(T value, u8 position, u8 length) {
  if (length == 0) return 0;
  const auto shifted = static_cast<u64>(shift_right(value, position));
  const u32 top_bit = std::min<u32>(length, 64) - 1;
  const bool is_negative = std::is_signed_v<T> && ((shifted >> top_bit) & 1) != 0;
  return is_negative ? shifted | ~low_bit_mask(length) : shifted & low_bit_mask(length);
}

// popc.
template <class T>
u32 count_ones(T value) {
  return static_cast<u32>(std::popcount(static_cast<std::make_unsigned_t<T>>(value)));
}

// clz.
template <class T>
u32 count_leading_zeros(T value) {
  return static_cast<u32>(std::countl_zero(static_cast<std::make_unsigned_t<T>>(value)));
}

// brev.
template <class T>
u64 reverse_bits(T value) {
  u64 result = 0;
  for (u32 bit = 0; bit < kBitWidth<T>; ++bit)
    result = (result << 1) | ((static_cast<u64>(value) >> bit) & 1);
  return result;
}

// bfind finds the highest bit that differs from the sign. With .shiftamt, the result is the left shift that
// would move that bit to the top.
template <class T>
u32 find_highest_bit(T value, bool returns_shift_amount) {
  constexpr u32 kNotFound = UINT32_MAX;
  const u32 sign_bits = count_leading_zeros(std::cmp_less(value, 0) ? static_cast<T>(~value) : value);
  if (sign_bits == kBitWidth<T>) return kNotFound;
  return returns_shift_amount ? sign_bits : kBitWidth<T> - 1 - sign_bits;
}

Instruction::Execute consume_funnel_shift_mode(Decoder& decoder) {
  const bool is_left = decoder.consume_one_of({"l", "r"}) == "l";
  const bool clamps = decoder.consume_one_of({"clamp", "wrap"}) == "clamp";
  if (is_left) return clamps ? &lanewise<funnel_shift_left<true>> : &lanewise<funnel_shift_left<false>>;
  return clamps ? &lanewise<funnel_shift_right<true>> : &lanewise<funnel_shift_right<false>>;
}

// An instruction that has no modifier but its type, and that runs the same function for every type.
struct UntypedBitInstruction {
  std::string_view mnemonic;
  Instruction::Execute execute;
  std::size_t source_count;
  // What the instruction does to a loop counter. With it, a warp can skip the iterations of a polling loop
  // that only counts while it waits (see sm/loop_counters.hpp).
  CounterUse counter_use = CounterUse::kOther;
};

constexpr auto kUntypedBitInstructions = std::to_array<UntypedBitInstruction>({
    {"and", &lanewise<bit_and>, 2, CounterUse::kMask},
    {"or", &lanewise<bit_or>, 2},
    {"xor", &lanewise<bit_xor>, 2},
    {"shl", &lanewise<shift_left>, 2},
    {"prmt", &lanewise<permute_bytes>, 3},
    {"bfi", &lanewise<insert_bit_field>, 4},
    {"lop3", &lanewise<logic_of_three>, 4},
});

}  // namespace

bool decode_bits(Decoder& decoder) {
  const std::string_view mnemonic = decoder.mnemonic();
  // `choose` returns the instruction's function for one C++ integer type. See for_integer_type().
  const auto emit_typed = [&](std::size_t source_count, auto choose,
                              std::initializer_list<Slot> extra_inputs = {}) {
    const Type type = decoder.consume_type();
    decoder.emit_simple(for_integer_type(type, choose), type, source_count, extra_inputs);
  };
  const auto* const untyped =
      std::ranges::find(kUntypedBitInstructions, mnemonic, &UntypedBitInstruction::mnemonic);
  if (untyped != kUntypedBitInstructions.end()) {
    Instruction& instruction =
        decoder.emit_simple(untyped->execute, decoder.consume_type(), untyped->source_count);
    instruction.counter_use = untyped->counter_use;
  } else if (mnemonic == "not") {
    const Type type = decoder.consume_type();
    const Slot all_ones = decoder.constant(type.is_predicate() ? 1 : ~u64{0});
    decoder.emit_simple(&lanewise<bit_xor>, type, /*source_count=*/1, {all_ones});
  } else if (mnemonic == "shf") {
    const Instruction::Execute execute = consume_funnel_shift_mode(decoder);
    decoder.emit_simple(execute, decoder.consume_type(), /*source_count=*/3);
  } else if (mnemonic == "shr") {
    emit_typed(/*source_count=*/2, []<class T>(T) { return &lanewise<shift_right<T>>; });
  } else if (mnemonic == "bfe") {
    emit_typed(/*source_count=*/3, []<class T>(T) { return &lanewise<extract_bit_field<T>>; });
  } else if (mnemonic == "popc") {
    emit_typed(/*source_count=*/1, []<class T>(T) { return &lanewise<count_ones<T>>; });
  } else if (mnemonic == "clz") {
    emit_typed(/*source_count=*/1, []<class T>(T) { return &lanewise<count_leading_zeros<T>>; });
  } else if (mnemonic == "brev") {
    emit_typed(/*source_count=*/1, []<class T>(T) { return &lanewise<reverse_bits<T>>; });
  } else if (mnemonic == "bfind") {
    const Slot returns_shift_amount = decoder.constant(to_bits(decoder.consume("shiftamt")));
    const auto choose = []<class T>(T) { return &lanewise<find_highest_bit<T>>; };
    emit_typed(/*source_count=*/1, choose, {returns_shift_amount});
  } else {
    return false;
  }
  return true;
}

}  // namespace verbatim::gpu::isa
