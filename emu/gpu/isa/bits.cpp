// Logic, shifts and bit fields.
#include <algorithm>

#include "emu/gpu/isa/lanewise.hpp"

namespace verbatim::gpu::isa {
namespace {

using u8 = std::uint8_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

template <class T>
constexpr u32 kBits = 8 * sizeof(T);
template <class T>
using Unsigned = std::make_unsigned_t<T>;

constexpr u64 low_bits(u32 count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }

u64 bit_and(u64 a, u64 b) { return a & b; }
u64 bit_or(u64 a, u64 b) { return a | b; }
u64 bit_xor(u64 a, u64 b) { return a ^ b; }
u64 shift_left(u64 a, u32 count) { return count >= 64 ? 0 : a << count; }

u32 logic3(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
  for (u32 row = 0; row < 8; ++row) {
    const auto term = [&](u32 value, u32 bit) { return (row & bit) != 0 ? value : ~value; };
    if ((table >> row & 1) != 0) result |= term(a, 4) & term(b, 2) & term(c, 1);
  }
  return result;
}

template <class T>
T shift_right(T a, u32 count) {
  if (count >= kBits<T>) return std::cmp_less(a, 0) ? static_cast<T>(-1) : T{0};
  return static_cast<T>(a >> count);
}

template <bool Left, bool Clamp>
u32 funnel_shift(u32 low, u32 high, u32 count) {
  const u64 both = u64{high} << 32 | low;
  const u32 distance = Clamp ? std::min(count, 32U) : count & 31;
  return static_cast<u32>(Left ? both << distance >> 32 : both >> distance);
}

u32 permute(u32 low, u32 high, u32 selectors) {
  const u64 bytes = u64{high} << 32 | low;
  u32 result = 0;
  for (u32 at = 0; at < 4; ++at, selectors >>= 4) {
    u32 byte = bytes >> 8 * (selectors & 7) & 0xff;
    if ((selectors & 8) != 0) byte = byte >= 0x80 ? 0xff : 0;
    result |= byte << 8 * at;
  }
  return result;
}

u64 insert(u64 field, u64 into, u8 position, u8 length) {
  const u64 mask = shift_left(low_bits(length), position);
  return (into & ~mask) | (shift_left(field, position) & mask);
}

template <class T>
u64 extract(T a, u8 position, u8 length) {
  if (length == 0) return 0;
  const auto shifted = static_cast<u64>(shift_right(a, position));
  const bool negative = std::is_signed_v<T> && (shifted >> (std::min<u32>(length, 64) - 1) & 1) != 0;
  return negative ? shifted | ~low_bits(length) : shifted & low_bits(length);
}

template <class T>
u32 count_ones(T a) {
  return static_cast<u32>(std::popcount(static_cast<Unsigned<T>>(a)));
}

template <class T>
u32 leading_zeros(T a) {
  return static_cast<u32>(std::countl_zero(static_cast<Unsigned<T>>(a)));
}

template <class T>
u64 reverse(T a) {
  u64 result = 0;
  for (u32 bit = 0; bit < kBits<T>; ++bit) result = result << 1 | (static_cast<u64>(a) >> bit & 1);
  return result;
}

// The highest bit that differs from the sign.
template <class T>
u32 find_bit(T a, bool as_shift) {
  const u32 zeros = leading_zeros(std::cmp_less(a, 0) ? static_cast<T>(~a) : a);
  if (zeros == kBits<T>) return ~0U;
  return as_shift ? zeros : kBits<T> - 1 - zeros;
}

void decode_funnel_shift(Decoder& decoder) {
  const bool left = decoder.take_any({"l", "r"}) == "l";
  const bool clamp = decoder.take_any({"clamp", "wrap"}) == "clamp";
  const auto leftwards = clamp ? &lanewise<funnel_shift<true, true>> : &lanewise<funnel_shift<true, false>>;
  const auto rightwards =
      clamp ? &lanewise<funnel_shift<false, true>> : &lanewise<funnel_shift<false, false>>;
  decoder.emit_simple(left ? leftwards : rightwards, decoder.take_type(), 3);
}

// Those whose low bits depend on low bits alone, whatever the type.
bool decode_untyped(Decoder& decoder) {
  struct Entry {
    std::string_view name;
    Instruction::Execute execute;
    std::size_t sources;
  };
  static constexpr std::array<Entry, 7> kEntries{{
      {"and", &lanewise<bit_and>, 2},
      {"or", &lanewise<bit_or>, 2},
      {"xor", &lanewise<bit_xor>, 2},
      {"shl", &lanewise<shift_left>, 2},
      {"prmt", &lanewise<permute>, 3},
      {"bfi", &lanewise<insert>, 4},
      {"lop3", &lanewise<logic3>, 4},
  }};
  const auto* const entry = std::ranges::find(kEntries, decoder.name(), &Entry::name);
  if (entry == kEntries.end()) return false;
  Instruction& instruction = decoder.emit_simple(entry->execute, decoder.take_type(), entry->sources);
  if (entry->name == "and") instruction.counting = Counting::kMasks;
  return true;
}

}  // namespace

bool decode_bits(Decoder& decoder) {
  const std::string_view name = decoder.name();
  const auto typed = [&](std::size_t sources, auto choose, std::initializer_list<Slot> extra = {}) {
    const Type type = decoder.take_type();
    decoder.emit_simple(with_integer(type, choose), type, sources, extra);
  };
  if (name == "not") {
    const Type type = decoder.take_type();
    decoder.emit_simple(&lanewise<bit_xor>, type, 1, {decoder.constant(type.is_predicate() ? 1 : ~u64{0})});
  } else if (name == "shf") {
    decode_funnel_shift(decoder);
  } else if (name == "shr") {
    typed(2, []<class T>(T) { return &lanewise<shift_right<T>>; });
  } else if (name == "bfe") {
    typed(3, []<class T>(T) { return &lanewise<extract<T>>; });
  } else if (name == "popc") {
    typed(1, []<class T>(T) { return &lanewise<count_ones<T>>; });
  } else if (name == "clz") {
    typed(1, []<class T>(T) { return &lanewise<leading_zeros<T>>; });
  } else if (name == "brev") {
    typed(1, []<class T>(T) { return &lanewise<reverse<T>>; });
  } else if (name == "bfind") {
    const Slot as_shift = decoder.constant(decoder.take("shiftamt") ? 1 : 0);
    typed(1, []<class T>(T) { return &lanewise<find_bit<T>>; }, {as_shift});
  } else {
    return decode_untyped(decoder);
  }
  return true;
}

}  // namespace verbatim::gpu::isa
