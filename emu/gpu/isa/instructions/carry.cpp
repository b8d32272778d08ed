// Extended-precision integer arithmetic. add.cc, sub.cc and mad.cc write the carry flag. addc, subc and madc
// read it, and write it too if they have .cc.
#include "emu/gpu/isa/families.hpp"
#include "emu/gpu/isa/lanewise.hpp"
#include "emu/gpu/isa/multiply.hpp"

namespace verbatim::gpu::isa {
namespace {

enum class CarryOperation : bool { kAdd, kSubtract };

// The inputs are two operands and the incoming carry. The outputs are the result and the outgoing carry. In a
// subtraction, the carry is a borrow.
template <class Unsigned, CarryOperation Operator>
void execute_with_carry(Warp& warp, const Instruction& instruction, Lanes active) {
  for_each_lane(active, [&](unsigned lane) {
    const auto input = [&](std::size_t index) {
      return __uint128_t{from_bits<Unsigned>(warp.values(instruction.inputs[index])[lane])};
    };
    const __uint128_t second_with_carry = input(1) + input(2);
    const __uint128_t result =
        Operator == CarryOperation::kAdd ? input(0) + second_with_carry : input(0) - second_with_carry;
    warp.values(instruction.outputs[0])[lane] = static_cast<Unsigned>(result);
    warp.values(instruction.outputs[1])[lane] = static_cast<u64>(result >> (8 * sizeof(Unsigned))) & 1;
  });
}

}  // namespace

bool decode_carry(Decoder& decoder) {
  const std::string_view mnemonic = decoder.mnemonic();
  const bool reads_carry = mnemonic == "addc" || mnemonic == "subc" || mnemonic == "madc";
  if (!reads_carry && mnemonic != "add" && mnemonic != "sub" && mnemonic != "mad") return false;
  const bool writes_carry = decoder.consume("cc");
  if (!reads_carry && !writes_carry) return false;

  const Type type = decoder.consume_type();
  Slot first = decoder.source(1);
  Slot second = decoder.source(2);
  if (mnemonic.starts_with("mad")) {
    // A multiply-add takes two steps: a plain multiplication, and then an addition with carry.
    const Slot product = decoder.temporary();
    decoder.emit(consume_multiply_mode(decoder, type), {product}, {first, second, decoder.constant(0)});
    first = product;
    second = decoder.source(3);
  }
  const Instruction::Execute execute = for_integer_type(type, [&]<class T>(T) {
    using Unsigned = std::make_unsigned_t<T>;
    return mnemonic.starts_with("sub") ? &execute_with_carry<Unsigned, CarryOperation::kSubtract>
                                       : &execute_with_carry<Unsigned, CarryOperation::kAdd>;
  });
  const Slot carry_flag = decoder.translator().carry_flag();
  const Slot carry_in = reads_carry ? carry_flag : decoder.constant(0);
  const Slot carry_out = writes_carry ? carry_flag : kNoRegister;
  decoder.emit(execute, {decoder.destination(0), carry_out}, {first, second, carry_in});
  return true;
}

}  // namespace verbatim::gpu::isa
