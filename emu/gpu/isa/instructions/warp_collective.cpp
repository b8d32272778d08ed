// Instructions in which the lanes of a warp exchange values: shfl, vote, match, redux, bar.warp.sync and
// activemask. All but activemask have a member mask. Warp waits until all the members have arrived, and then
// calls the instruction's Instruction::Collective once for each member.
#include <algorithm>

#include "emu/gpu/isa/families.hpp"
#include "emu/gpu/isa/lanewise.hpp"

namespace verbatim::gpu::isa {
namespace {

void execute_collective(Warp& warp, const Instruction& /*instruction*/, Lanes active) {
  warp.wait_at_collective(active);
}

// Unlike the other collectives, __syncwarp() also orders memory accesses.
void execute_warp_barrier(Warp& warp, const Instruction& /*instruction*/, Lanes active) {
  warp.report_release(active, Scope::kBlock);
  warp.wait_at_collective(active);
}

void execute_active_mask(Warp& warp, const Instruction& instruction, Lanes active) {
  for_each_lane(active, [&](unsigned lane) { warp.values(instruction.outputs[0])[lane] = active; });
}

CollectiveResult no_result(const CollectiveInputs& /*inputs*/, unsigned /*lane*/, Lanes /*members*/) {
  return {};
}

enum class VoteMode : u8 { kBallot, kAny, kAll, kUniform };

template <VoteMode Mode>
CollectiveResult vote(const CollectiveInputs& inputs, unsigned /*lane*/, Lanes members) {
  const Lanes true_lanes = filter_lanes(members, [&](unsigned member) { return inputs[0][member] != 0; });
  switch (Mode) {
    case VoteMode::kBallot: return {.value = true_lanes};
    case VoteMode::kAny: return {.value = to_bits(true_lanes != 0)};
    case VoteMode::kAll: return {.value = to_bits(true_lanes == members)};
    default: return {.value = to_bits(true_lanes == members || true_lanes == 0)};
  }
}

// match.any returns the members whose value equals this lane's.
template <class T>
CollectiveResult match_any(const CollectiveInputs& inputs, unsigned lane, Lanes members) {
  const T own_value = from_bits<T>(inputs[0][lane]);
  const Lanes equal_lanes =
      filter_lanes(members, [&](unsigned member) { return from_bits<T>(inputs[0][member]) == own_value; });
  return {.value = equal_lanes, .predicate = equal_lanes == members};
}

// match.all returns all the members if their values are equal, and otherwise none.
template <class T>
CollectiveResult match_all(const CollectiveInputs& inputs, unsigned lane, Lanes members) {
  const bool are_all_equal = match_any<T>(inputs, lane, members).predicate;
  return {.value = are_all_equal ? members : 0, .predicate = are_all_equal};
}

enum class ShuffleMode : u8 { kUp, kDown, kButterfly, kIndex };

// Follows the pseudocode for shfl.sync in the PTX manual. Input 0 is the value. Input 1 is a lane or a
// distance between lanes. Input 2 holds a clamp value in bits 0 to 4, and in bits 8 to 12 a mask that divides
// the warp into segments. A lane whose source is out of range keeps its own value.
template <ShuffleMode Mode>
CollectiveResult shuffle(const CollectiveInputs& inputs, unsigned lane, Lanes /*members*/) {
  constexpr u64 kLaneIdMask = kWarpSize - 1;
  const auto own_lane = static_cast<int>(lane);
  const auto selector = static_cast<int>(inputs[1][lane] & kLaneIdMask);
  const auto clamp = static_cast<int>(inputs[2][lane] & kLaneIdMask);
  const auto segment_mask = static_cast<int>((inputs[2][lane] >> 8) & kLaneIdMask);
  const int segment_start = own_lane & segment_mask;
  const int boundary_lane = segment_start | (clamp & ~segment_mask);
  int source_lane = 0;
  switch (Mode) {
    case ShuffleMode::kUp: source_lane = own_lane - selector; break;
    case ShuffleMode::kDown: source_lane = own_lane + selector; break;
    case ShuffleMode::kButterfly: source_lane = own_lane ^ selector; break;
    case ShuffleMode::kIndex: source_lane = segment_start | (selector & ~segment_mask); break;
  }
  const bool is_in_range =
      Mode == ShuffleMode::kUp ? source_lane >= boundary_lane : source_lane <= boundary_lane;
  if (!is_in_range) source_lane = own_lane;
  return {.value = inputs[0][static_cast<std::size_t>(source_lane)], .predicate = is_in_range};
}

template <class T, auto Combine>
CollectiveResult reduce(const CollectiveInputs& inputs, unsigned lane, Lanes members) {
  T result = from_bits<T>(inputs[0][lane]);
  for_each_lane(members & ~lane_bit(lane),
                [&](unsigned member) { result = Combine(result, from_bits<T>(inputs[0][member])); });
  return {.value = to_bits(result)};
}

// Only min and max depend on whether the type is signed.
template <class T>
Instruction::Collective reduction_named(std::string_view name) {
  if (name == "min") return &reduce<T, [](T a, T b) { return std::min(a, b); }>;
  if (name == "max") return &reduce<T, [](T a, T b) { return std::max(a, b); }>;
  if (name == "and") return &reduce<u32, [](u32 a, u32 b) { return a & b; }>;
  if (name == "or") return &reduce<u32, [](u32 a, u32 b) { return a | b; }>;
  if (name == "xor") return &reduce<u32, [](u32 a, u32 b) { return a ^ b; }>;
  return &reduce<u32, wrapping_add<u32>>;
}

Instruction::Collective consume_shuffle_mode(Decoder& decoder) {
  const std::string_view mode = decoder.consume_one_of({"up", "down", "bfly", "idx"});
  if (mode == "up") return &shuffle<ShuffleMode::kUp>;
  if (mode == "down") return &shuffle<ShuffleMode::kDown>;
  if (mode == "bfly") return &shuffle<ShuffleMode::kButterfly>;
  return &shuffle<ShuffleMode::kIndex>;
}

Instruction::Collective consume_vote_mode(Decoder& decoder) {
  const std::string_view mode = decoder.consume_one_of({"ballot", "any", "all", "uni"});
  if (mode == "ballot") return &vote<VoteMode::kBallot>;
  if (mode == "any") return &vote<VoteMode::kAny>;
  if (mode == "all") return &vote<VoteMode::kAll>;
  return &vote<VoteMode::kUniform>;
}

void consume_required_sync(Decoder& decoder) {
  if (!decoder.consume("sync")) Decoder::reject("the form without .sync");
}

// The form is "op.sync d|p, sources..., member_mask". The predicate p is optional.
void emit_collective(Decoder& decoder, Instruction::Collective collective, std::size_t source_count) {
  consume_required_sync(decoder);
  Instruction::Slots inputs{};
  for (std::size_t index = 0; index < source_count; ++index) inputs.at(index) = decoder.source(1 + index);
  inputs[kMemberMaskInput] = decoder.source(1 + source_count);
  const auto results = decoder.operand_items(0);
  const Slot value = !results.empty() ? decoder.destination(results[0]) : kNoRegister;
  const Slot predicate = results.size() > 1 ? decoder.destination(results[1]) : kNoRegister;
  Instruction& instruction = decoder.emit(&execute_collective, {value, predicate});
  instruction.inputs = inputs;
  instruction.collective = collective;
  instruction.may_redirect_lanes = true;
}

// The form is "bar.warp.sync member_mask".
void emit_warp_barrier(Decoder& decoder) {
  consume_required_sync(decoder);
  const Slot member_mask = decoder.source(0);
  Instruction& instruction = decoder.emit(&execute_warp_barrier);
  instruction.inputs[kMemberMaskInput] = member_mask;
  instruction.collective = &no_result;
  instruction.may_redirect_lanes = true;
}

}  // namespace

bool decode_warp_collective(Decoder& decoder) {
  const std::string_view mnemonic = decoder.mnemonic();
  if ((mnemonic == "bar" || mnemonic == "barrier") && decoder.consume("warp")) {
    emit_warp_barrier(decoder);
  } else if (mnemonic == "activemask") {
    decoder.emit_simple(&execute_active_mask, decoder.consume_type(), /*source_count=*/0);
  } else if (mnemonic == "shfl") {
    decoder.consume_type();
    emit_collective(decoder, consume_shuffle_mode(decoder), /*source_count=*/3);
  } else if (mnemonic == "vote") {
    decoder.consume_type();
    emit_collective(decoder, consume_vote_mode(decoder), /*source_count=*/1);
  } else if (mnemonic == "match") {
    const bool is_all = decoder.consume_one_of({"all", "any"}) == "all";
    const auto choose = [&]<class T>(T) { return is_all ? &match_all<T> : &match_any<T>; };
    emit_collective(decoder, for_integer_type(decoder.consume_type(), choose), /*source_count=*/1);
  } else if (mnemonic == "redux" && !decoder.has_float_type()) {
    const std::string_view name = decoder.consume_one_of({"add", "min", "max", "and", "or", "xor"});
    const bool is_signed = decoder.consume_type().is_signed();
    const Instruction::Collective reduction =
        is_signed ? reduction_named<std::int32_t>(name) : reduction_named<u32>(name);
    emit_collective(decoder, reduction, /*source_count=*/1);
  } else {
    return false;
  }
  return true;
}

}  // namespace verbatim::gpu::isa
