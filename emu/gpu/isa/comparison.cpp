#include "emu/gpu/isa/comparison.hpp"

#include <array>

#include "emu/gpu/isa/lanewise.hpp"

namespace verbatim::gpu::isa {
namespace {

struct ComparisonOperator {
  std::string_view name;
  unsigned true_relations;
};

constexpr auto kComparisonOperators = std::to_array<ComparisonOperator>({
    {"eq", kEqual},
    {"ne", kLess | kGreater},
    {"lt", kLess},
    {"le", kLess | kEqual},
    {"gt", kGreater},
    {"ge", kGreater | kEqual},
    // For unsigned integers: lower, lower or same, higher, and higher or same.
    {"lo", kLess},
    {"ls", kLess | kEqual},
    {"hi", kGreater},
    {"hs", kGreater | kEqual},
    // For floating point, where a NaN is unordered.
    {"equ", kUnordered | kEqual},
    {"neu", kUnordered | kLess | kGreater},
    {"ltu", kUnordered | kLess},
    {"leu", kUnordered | kLess | kEqual},
    {"gtu", kUnordered | kGreater},
    {"geu", kUnordered | kGreater | kEqual},
    {"num", kLess | kEqual | kGreater},
    {"nan", kUnordered},
});

unsigned consume_comparison_operator(Decoder& decoder) {
  for (const ComparisonOperator& candidate : kComparisonOperators) {
    if (decoder.consume(candidate.name)) return candidate.true_relations;
  }
  Decoder::reject("its comparison");
}

// Bit 2t + c of a truth table is the result for the outcome t of the comparison and the extra predicate c.
u64 truth_table_of(std::string_view boolean_operator) {
  if (boolean_operator == "and") return 0b1000;
  if (boolean_operator == "or") return 0b1110;
  if (boolean_operator == "xor") return 0b0110;
  return 0b1100;  // With no operator, the result is t.
}

// The second step of "setp.cmp.op p|q, a, b, c". It computes p = t op c and q = !t op c.
void execute_setp_boolean_step(Warp& warp, const Instruction& instruction, LaneMask active) {
  for_each_lane(active, [&](unsigned lane) {
    const bool outcome = warp.values(instruction.inputs[0])[lane] != 0;
    const bool extra_predicate = warp.values(instruction.inputs[1])[lane] != 0;
    const u64 truth_table = warp.values(instruction.inputs[2])[lane];
    const auto result_for = [&](bool is_true) {
      const unsigned bit = (is_true ? 2 : 0) + (extra_predicate ? 1 : 0);
      return (truth_table >> bit) & 1;
    };
    warp.values(instruction.outputs[0])[lane] = result_for(outcome);
    warp.values(instruction.outputs[1])[lane] = result_for(!outcome);
  });
}

// LoopCounters (sm/loop_counters.hpp) lets a warp skip the iterations of a polling loop that only counts
// while it waits. This function tells it that the instruction is a comparison, and how wide the operands are.
// LoopCounters can predict only comparisons of integers.
void describe_for_loop_counters(Instruction& comparison, const Type& type) {
  comparison.counter_use = type.is_float() ? CounterUse::kOther : CounterUse::kCompare;
  comparison.element_bytes = static_cast<u8>(type.bytes);
}

}  // namespace

void decode_setp(Decoder& decoder, const Type& type, Instruction::Execute comparison, Slot extra_input) {
  const Slot relations = decoder.constant(consume_comparison_operator(decoder));
  const std::string_view boolean_operator = decoder.consume_one_of({"and", "or", "xor"});
  const auto results = decoder.operand_items(0);
  if (results.empty()) Decoder::reject("the form of its result");
  if (boolean_operator.empty() && results.size() == 1) {
    Instruction& only_step =
        decoder.emit_simple(comparison, type, /*source_count=*/2, {relations, extra_input});
    describe_for_loop_counters(only_step, type);
    return;
  }

  const Slot outcome = decoder.temporary();
  const Slot left = decoder.source(1, type.name);
  const Slot right = decoder.source(2, type.name);
  describe_for_loop_counters(decoder.emit(comparison, {outcome}, {left, right, relations, extra_input}),
                             type);

  const Slot extra_predicate = boolean_operator.empty() ? outcome : decoder.source(3);
  const Slot result = decoder.destination(results[0]);
  const Slot negated_result = results.size() > 1 ? decoder.destination(results[1]) : kNoRegister;
  decoder.emit(&execute_setp_boolean_step, {result, negated_result},
               {outcome, extra_predicate, decoder.constant(truth_table_of(boolean_operator))});
}

}  // namespace verbatim::gpu::isa
