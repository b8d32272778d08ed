// Extended-precision arithmetic: add, subtract and multiply-add through the carry flag.
#include "emu/gpu/isa/lanewise.hpp"

namespace verbatim::gpu::isa {
namespace {

template <class T, bool Subtracts>
void with_carry(Warp& warp, const Instruction& instruction, Lanes lanes) {
  for_each_lane(lanes, [&](unsigned lane) {
    const auto in = [&](std::size_t at) {
      return __uint128_t{from_bits<T>(warp.row(instruction.in[at])[lane])};
    };
    const __uint128_t result = Subtracts ? in(0) - in(1) - in(2) : in(0) + in(1) + in(2);
    warp.row(instruction.out[0])[lane] = static_cast<T>(result);
    warp.row(instruction.out[1])[lane] = static_cast<std::uint64_t>(result >> 8 * sizeof(T)) & 1;
  });
}

}  // namespace

bool decode_carry(Decoder& decoder) {
  const std::string_view name = decoder.name();
  const bool carries_in = name == "addc" || name == "subc" || name == "madc";
  const bool carries_out =
      (carries_in || name == "add" || name == "sub" || name == "mad") && decoder.take("cc");
  if (!carries_in && !carries_out) return false;
  const Type type = decoder.take_type();
  Slot a = decoder.source(1);
  Slot b = decoder.source(2);
  if (name.starts_with("mad")) {
    const Slot product = decoder.translator().temporary();
    decoder.emit(take_multiply(decoder, type), {product}, {a, b, decoder.constant(0)});
    a = product;
    b = decoder.source(3);
  }
  const auto choose = [&]<class T>(T) {
    using Bits = std::make_unsigned_t<T>;
    return name.starts_with("sub") ? &with_carry<Bits, true> : &with_carry<Bits, false>;
  };
  const Slot flag = decoder.translator().carry_flag();
  decoder.emit(with_integer(type, choose),
               {decoder.destination(0), carries_out ? flag : Instruction::kDiscard},
               {a, b, carries_in ? flag : decoder.constant(0)});
  return true;
}

}  // namespace verbatim::gpu::isa
