#include "emu/gpu/isa/comparison.hpp"

#include <algorithm>

#include "emu/gpu/isa/lanewise.hpp"

namespace verbatim::gpu::isa {
namespace {

struct Operator {
  std::string_view name;
  unsigned relations;
};

constexpr std::array<Operator, 18> kOperators{{
    {"eq", kEqual},
    {"ne", kLess | kGreater},
    {"lt", kLess},
    {"le", kLess | kEqual},
    {"gt", kGreater},
    {"ge", kGreater | kEqual},
    {"lo", kLess},
    {"ls", kLess | kEqual},
    {"hi", kGreater},
    {"hs", kGreater | kEqual},
    {"equ", kUnordered | kEqual},
    {"neu", kUnordered | kLess | kGreater},
    {"ltu", kUnordered | kLess},
    {"leu", kUnordered | kLess | kEqual},
    {"gtu", kUnordered | kGreater},
    {"geu", kUnordered | kGreater | kEqual},
    {"num", kLess | kEqual | kGreater},
    {"nan", kUnordered},
}};

// Bit 2t+c of `table` is the result for the comparison t and the further predicate c.
void combine(Warp& warp, const Instruction& instruction, Lanes lanes) {
  for_each_lane(lanes, [&](unsigned lane) {
    const auto in = [&](std::size_t index) { return warp.row(instruction.in[index])[lane]; };
    const unsigned row = (in(0) != 0 ? 2 : 0) + (in(1) != 0 ? 1 : 0);
    warp.row(instruction.out[0])[lane] = in(2) >> row & 1;
    warp.row(instruction.out[1])[lane] = in(2) >> (row ^ 2) & 1;
  });
}

std::uint64_t truth_table(std::string_view operation) {
  if (operation == "and") return 0b1000;
  if (operation == "or") return 0b1110;
  return operation == "xor" ? 0b0110 : 0b1100;
}

}  // namespace

void decode_setp(Decoder& decoder, const Type& type, Instruction::Execute comparison, Slot mode) {
  const auto* const found =
      std::ranges::find_if(kOperators, [&](const Operator& op) { return decoder.take(op.name); });
  if (found == kOperators.end()) Decoder::refuse("its comparison");
  const Slot relations = decoder.constant(found->relations);
  const std::string_view operation = decoder.take_any({"and", "or", "xor"});
  const auto results = decoder.items(0);
  if (results.empty()) Decoder::refuse("the form of its result");
  const auto describe = [&](Instruction& instruction) {
    instruction.counting = type.is_float() ? Counting::kNone : Counting::kCompares;
    instruction.size = static_cast<std::uint8_t>(type.size);
  };
  if (operation.empty() && results.size() == 1)
    return describe(decoder.emit_simple(comparison, type, 2, {relations, mode}));

  const Slot outcome = decoder.translator().temporary();
  describe(decoder.emit(comparison, {outcome},
                        {decoder.source(1, type.name), decoder.source(2, type.name), relations, mode}));
  decoder.emit(
      &combine,
      {decoder.destination(results[0]),
       results.size() > 1 ? decoder.destination(results[1]) : Instruction::kDiscard},
      {outcome, operation.empty() ? outcome : decoder.source(3), decoder.constant(truth_table(operation))});
}

}  // namespace verbatim::gpu::isa
