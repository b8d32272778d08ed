// Operations in which the lanes of a warp, or the threads of a block, meet.
#include <algorithm>

#include "emu/gpu/isa/lanewise.hpp"
#include "emu/gpu/sm/block.hpp"

namespace verbatim::gpu::isa {
namespace {

using u32 = std::uint32_t;
using u64 = std::uint64_t;

void converge(Warp& warp, const Instruction& /*instruction*/, Lanes lanes) { warp.converge(lanes); }

void warp_barrier(Warp& warp, const Instruction& /*instruction*/, Lanes lanes) {
  warp.note_release(lanes, Scope::kBlock);
  warp.converge(lanes);
}

void active_mask(Warp& warp, const Instruction& instruction, Lanes lanes) {
  for_each_lane(lanes, [&](unsigned lane) { warp.row(instruction.out[0])[lane] = lanes; });
}

template <class Test>
Lanes those(Lanes members, Test test) {
  Lanes result = 0;
  for_each_lane(members, [&](unsigned lane) { result |= test(lane) ? 1U << lane : 0; });
  return result;
}

Lanes voters(const Contributions& in, Lanes members) {
  return those(members, [&](unsigned lane) { return in[0][lane] != 0; });
}

Instruction::Collective vote(std::string_view mode) {
  using In = const Contributions&;
  if (mode == "ballot") return [](In in, unsigned, Lanes all) { return Share{voters(in, all)}; };
  if (mode == "any") return [](In in, unsigned, Lanes all) { return Share{to_bits(voters(in, all) != 0)}; };
  if (mode == "all") return [](In in, unsigned, Lanes all) { return Share{to_bits(voters(in, all) == all)}; };
  return [](In in, unsigned, Lanes all) {
    return Share{to_bits(voters(in, all) == all || voters(in, all) == 0)};
  };
}

template <class T, bool All>
Share match(const Contributions& in, unsigned lane, Lanes members) {
  const Lanes same =
      those(members, [&](unsigned other) { return from_bits<T>(in[0][other] ^ in[0][lane]) == 0; });
  return {All && same != members ? 0 : same, same == members};
}

enum class Shuffle : std::uint8_t { kUp, kDown, kButterfly, kIndex };

template <Shuffle Mode>
Share shuffle(const Contributions& in, unsigned lane, Lanes /*members*/) {
  const auto self = static_cast<int>(lane);
  const auto distance = static_cast<int>(in[1][lane] & 31);
  const auto segment = static_cast<int>(in[2][lane] >> 8 & 31);
  const int bound = (self & segment) | (static_cast<int>(in[2][lane] & 31) & ~segment);
  int from = (self & segment) | (distance & ~segment);
  if (Mode == Shuffle::kUp) from = self - distance;
  if (Mode == Shuffle::kDown) from = self + distance;
  if (Mode == Shuffle::kButterfly) from = self ^ distance;
  const bool within = Mode == Shuffle::kUp ? from >= bound : from <= bound;
  return {in[0][static_cast<std::size_t>(within ? from : self)], within};
}

template <class T, auto Fold>
Share reduce(const Contributions& in, unsigned lane, Lanes members) {
  T result = from_bits<T>(in[0][lane]);
  for_each_lane(members & ~(1U << lane),
                [&](unsigned other) { result = Fold(result, from_bits<T>(in[0][other])); });
  return {to_bits(result)};
}

template <class T>
Instruction::Collective reduction(std::string_view name) {
  if (name == "min") return &reduce<T, [](T a, T b) { return std::min(a, b); }>;
  if (name == "max") return &reduce<T, [](T a, T b) { return std::max(a, b); }>;
  if (name == "and") return &reduce<u32, [](u32 a, u32 b) { return a & b; }>;
  if (name == "or") return &reduce<u32, [](u32 a, u32 b) { return a | b; }>;
  if (name == "xor") return &reduce<u32, [](u32 a, u32 b) { return a ^ b; }>;
  return &reduce<u32, add<u32>>;
}

// The member mask is the last operand, and goes into in[3].
void emit_collective(Decoder& decoder, Instruction::Collective collective, std::size_t sources,
                     bool has_result = true) {
  if (!decoder.take("sync")) Decoder::refuse("the form without .sync");
  std::array<Slot, 4> in{};
  std::array<Slot, 4> out{};
  const std::size_t first = has_result ? 1 : 0;
  for (std::size_t at = 0; at < sources; ++at) in.at(at) = decoder.source(first + at);
  in[3] = decoder.source(first + sources);
  for (std::size_t at = 0; has_result && at < std::min<std::size_t>(decoder.items(0).size(), 2); ++at) {
    out.at(at) = decoder.destination(decoder.items(0)[at]);
  }
  Instruction& instruction = decoder.emit(has_result ? &converge : &warp_barrier);
  instruction.in = in;
  instruction.out = out;
  instruction.collective = collective;
  instruction.steers = true;
}

template <bool Waits>
void arrive(Warp& warp, const Instruction& instruction, Lanes lanes) {
  warp.spin().disturb(lanes);
  warp.note_release(lanes, Scope::kBlock);
  for_each_lane(lanes, [&](unsigned lane) {
    const auto in = [&](std::size_t at) { return static_cast<u32>(warp.row(instruction.in[at])[lane]); };
    if (in(0) >= Block::kBarriers) throw Fault{Fault::Kind::kIllegalInstruction, "no such barrier", lane};
    if (Waits) warp.hold(1U << lane);
    warp.block().arrive(warp, lane, {in(0), in(1), Waits, in(2) != 0});
  });
}

void decode_barrier(Decoder& decoder) {
  if (decoder.take("warp")) {
    return emit_collective(
        decoder, [](const Contributions&, unsigned, Lanes) { return Share{}; }, 0, false);
  }
  decoder.take("cta");
  decoder.take("aligned");
  const std::string_view mode = decoder.take_any({"sync", "arrive", "red"});
  const bool reduces = mode == "red";
  const std::size_t first = reduces ? 1 : 0;
  const bool counted = decoder.operands() > (reduces ? 3 : 1);
  Instruction& instruction =
      decoder.emit(mode == "arrive" ? &arrive<false> : &arrive<true>,
                   {reduces ? decoder.destination(0) : Instruction::kDiscard},
                   {decoder.source(first), counted ? decoder.source(first + 1) : decoder.constant(0),
                    reduces ? decoder.source(decoder.operands() - 1) : decoder.constant(0)});
  instruction.steers = instruction.visible = true;
  instruction.cost = decoder.profile().barrier;
  if (!reduces) return;
  decoder.take_type();
  // From the number of threads whose predicate was true, and the number that arrived.
  const std::string_view operation = decoder.take_any({"popc", "and", "or"});
  instruction.combine = [](u64 ayes, u64, u64) { return ayes; };
  if (operation == "and") instruction.combine = [](u64 ayes, u64 all, u64) { return to_bits(ayes == all); };
  if (operation == "or") instruction.combine = [](u64 ayes, u64, u64) { return to_bits(ayes > 0); };
}

Instruction::Collective take_shuffle(Decoder& decoder) {
  if (decoder.take("up")) return &shuffle<Shuffle::kUp>;
  if (decoder.take("down")) return &shuffle<Shuffle::kDown>;
  return decoder.take_any({"bfly", "idx"}) == "bfly" ? &shuffle<Shuffle::kButterfly>
                                                     : &shuffle<Shuffle::kIndex>;
}

}  // namespace

bool decode_synchronization(Decoder& decoder) {
  const std::string_view name = decoder.name();
  if (name == "bar" || name == "barrier") {
    decode_barrier(decoder);
  } else if (name == "activemask") {
    decoder.emit_simple(&active_mask, decoder.take_type(), 0);
  } else if (name == "shfl") {
    decoder.take_type();
    emit_collective(decoder, take_shuffle(decoder), 3);
  } else if (name == "vote") {
    decoder.take_type();
    emit_collective(decoder, vote(decoder.take_any({"ballot", "any", "all", "uni"})), 1);
  } else if (name == "match") {
    const bool all = decoder.take_any({"all", "any"}) == "all";
    const auto choose = [&]<class T>(T) { return all ? &match<T, true> : &match<T, false>; };
    emit_collective(decoder, with_integer(decoder.take_type(), choose), 1);
  } else if (name == "redux" && !decoder.has_float_type()) {
    const std::string_view operation = decoder.take_any({"add", "min", "max", "and", "or", "xor"});
    const bool is_signed = decoder.take_type().is_signed();
    emit_collective(decoder, is_signed ? reduction<std::int32_t>(operation) : reduction<u32>(operation), 1);
  } else {
    return false;
  }
  return true;
}

}  // namespace verbatim::gpu::isa
