// Moves and conversions between registers.
#include <algorithm>

#include "emu/gpu/isa/lanewise.hpp"

namespace verbatim::gpu::isa {
namespace {

using u32 = std::uint32_t;
using u64 = std::uint64_t;

u64 select(u64 a, u64 b, bool first) { return first ? a : b; }
u64 to_generic(u64 address, u64 window) { return in_window(static_cast<Window>(window), address); }
u64 from_generic(u64 address, u64 window) { return window == 0 ? address : address & UINT32_MAX; }
bool lies_in(u64 address, u64 window) { return window_of(address) == static_cast<Window>(window); }

// An integer type as one number: its bits, negative if it is signed.
u64 describe(const Type& type) { return type.is_signed() ? -u64{8} * type.size : u64{8} * type.size; }

__int128_t value_as(u64 bits, std::int32_t type) {
  const int unused = 64 - std::abs(type);
  if (type < 0) return static_cast<std::int64_t>(bits << unused) >> unused;
  return bits << unused >> unused;
}

// Takes the bits of `narrow`, extends `sign`, which is the highest of them or 0, and keeps the bits of
// `wide`.
u64 convert(u64 bits, u64 narrow, u64 sign, u64 wide) { return (((bits & narrow) ^ sign) - sign) & wide; }

u64 saturate(u64 bits, std::int32_t to, std::int32_t from) {
  const __int128_t limit = __int128_t{1} << (to < 0 ? -to - 1 : to);
  return static_cast<u64>(std::clamp(value_as(bits, from), to < 0 ? -limit : 0, limit - 1));
}

void pack(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const u32 bits = 8U * instruction.size;
  for_each_lane(lanes, [&](unsigned lane) {
    u64 whole = 0;
    for (u32 part = 0; part < instruction.count; ++part) {
      whole |= (warp.row(instruction.in[part])[lane] & ((u64{1} << bits) - 1)) << bits * part;
    }
    warp.row(instruction.out[0])[lane] = whole;
  });
}

void unpack(Warp& warp, const Instruction& instruction, Lanes lanes) {
  for_each_lane(lanes, [&](unsigned lane) {
    const u64 whole = warp.row(instruction.in[0])[lane];
    for (u32 part = 0; part < instruction.count; ++part) {
      warp.row(instruction.out[part])[lane] = whole >> 8U * instruction.size * part;
    }
  });
}

// Moves between one slot and its parts, in either direction.
void move_parts(Decoder& decoder, Slot whole, u32 bytes, std::span<const ptx::Operand> parts, bool to_parts) {
  if (parts.empty() || parts.size() > 4 || bytes % parts.size() != 0) Decoder::refuse("the number of parts");
  std::array<Slot, 4> slots{};
  for (std::size_t part = 0; part < parts.size(); ++part) {
    slots.at(part) = to_parts ? decoder.destination(parts[part]) : decoder.source(parts[part]);
  }
  Instruction& instruction = to_parts
                                 ? decoder.emit(&unpack, {}, {whole})
                                 : decoder.emit(parts.size() == 1 ? &lanewise<copy<u64>> : &pack, {whole});
  (to_parts ? instruction.out : instruction.in) = slots;
  instruction.count = static_cast<std::uint8_t>(parts.size());
  instruction.size = static_cast<std::uint8_t>(bytes / parts.size());
}

void decode_wide_move(Decoder& decoder) {
  const bool to_parts = decoder.items(0).size() > 1;
  const Slot wide = decoder.wide_register(decoder.operand(to_parts ? 1 : 0));
  const auto parts = decoder.items(to_parts ? 0 : 1);
  const std::size_t half = parts.size() / 2;
  for (const u32 word : {0U, 1U}) {
    if (parts.size() == 1) {
      decoder.emit(&lanewise<copy<u64>>, {wide + word}, {decoder.wide_register(parts[0]) + word});
    } else {
      move_parts(decoder, wide + word, 8, parts.subspan(word * half, half), to_parts);
    }
  }
}

void decode_move(Decoder& decoder) {
  const Type type = decoder.take_type();
  const ptx::Operand& from = decoder.operand(1);
  if (type.size == 16) return decode_wide_move(decoder);
  if (decoder.operand(0).kind == ptx::Operand::Kind::kList) {
    return move_parts(decoder, decoder.source(1), type.size, decoder.items(0), true);
  }
  if (from.kind == ptx::Operand::Kind::kList) {
    return move_parts(decoder, decoder.destination(0), type.size, from.items, false);
  }
  if (!decoder.translator().declares(from.name) &&
      read_special_register(decoder, from.name, decoder.destination(0)))
    return;
  // A predicate is always 0 or 1, though true is also written -1.
  decoder.emit_simple(type.is_predicate() ? &lanewise<copy<bool>> : &lanewise<copy<u64>>, type, 1).counting =
      Counting::kCopies;
}

void decode_integer_conversion(Decoder& decoder) {
  const Type to = decoder.take_type();
  const Type from = decoder.take_type();
  if (to.size > 8 || from.size > 8) Decoder::refuse("its type");
  if (decoder.take("sat")) {
    decoder.emit_simple(&lanewise<saturate>, from, 1,
                        {decoder.constant(describe(to)), decoder.constant(describe(from))});
    return;
  }
  const auto mask = [](const Type& type) { return UINT64_MAX >> (64 - 8 * type.size); };
  const Type& narrow = to.size <= from.size ? to : from;
  decoder
      .emit_simple(
          &lanewise<convert>, from, 1,
          {decoder.constant(mask(narrow)), decoder.constant(narrow.is_signed() ? mask(narrow) / 2 + 1 : 0),
           decoder.constant(to.is_signed() ? UINT64_MAX : mask(to))})
      .counting = Counting::kMasks;
}

Slot take_window(Decoder& decoder) {
  Window window = Window::kGlobal;
  if (!decoder.take_any({"shared", "shared::cta"}).empty()) window = Window::kShared;
  if (decoder.take("local")) window = Window::kLocal;
  if (!decoder.take_any({"param", "param::entry"}).empty()) window = Window::kParameters;
  // Constant memory lies in global memory, so isspacep cannot tell it apart.
  if (!decoder.take("global") && decoder.name() == "cvta") decoder.take("const");
  return decoder.constant(static_cast<u64>(window));
}

}  // namespace

bool decode_data_movement(Decoder& decoder) {
  const std::string_view name = decoder.name();
  if (name == "mov") {
    decode_move(decoder);
  } else if (name == "selp") {
    decoder.emit_simple(&lanewise<select>, decoder.take_type(), 3).counting = Counting::kSelects;
  } else if (name == "cvt" && !decoder.has_float_type()) {
    decode_integer_conversion(decoder);
  } else if (name == "cvta") {
    const Slot window = take_window(decoder);
    decoder.emit_simple(decoder.take("to") ? &lanewise<from_generic> : &lanewise<to_generic>,
                        decoder.take_type(), 1, {window});
  } else if (name == "isspacep") {
    decoder.emit_simple(&lanewise<lies_in>, {"u64", 8}, 1, {take_window(decoder)});
  } else {
    return false;
  }
  return true;
}

}  // namespace verbatim::gpu::isa
