#include "emu/gpu/polls.hpp"

#include <algorithm>
#include <set>

namespace verbatim::gpu {
namespace {

// The loop goes on while the comparison comes out as it does now, so it awaits the other outcome.
std::string_view awaited_relation(std::string_view opcode, bool swapped, std::uint64_t value,
                                  std::uint64_t other) {
  const auto is = [&](std::string_view one, std::string_view two) {
    return opcode.substr(5, 2) == one || opcode.substr(5, 2) == two;
  };
  if (is("eq", "ne")) return value == other ? "!=" : "==";
  const bool below_is_apart = (is("lt", "lo") || is("ge", "hs")) != swapped;
  if (below_is_apart) return value < other ? ">=" : "<";
  return value > other ? "<=" : ">";
}

}  // namespace

std::vector<Reading> RecentPolls::repeated(Time now) const {
  constexpr Time kLongestNap = 2ms;  // of one nanosleep
  std::vector<Reading> readings;
  for (const Entry& entry : entries_) {
    if (entry.repeated && now - entry.time <= kLongestNap) readings.push_back(entry.reading);
  }
  return readings;
}

// Follows the loaded value down the code, to the first comparison that it reaches.
Polled describe_poll(const Program& program, const std::vector<Row>& registers, const Reading& reading) {
  constexpr std::ptrdiff_t kFarthest = 24;
  Polled polled{reading.address, reading.value};
  const auto value_of = [&](Slot slot, std::string_view opcode) {
    const std::uint64_t value = registers[slot][static_cast<std::size_t>(std::countr_zero(reading.lanes))];
    return opcode.ends_with("64") ? value : value & (opcode.ends_with("16") ? UINT16_MAX : UINT32_MAX);
  };
  const Instruction* const load = reading.instruction;
  if (load->syntax->opcode.find(".cas") != std::string_view::npos) {
    polled.awaited = value_of(load->in[0], load->syntax->opcode);
    polled.relation = "==";
    return polled;
  }
  bool whole = true;
  std::set<Slot> carriers(load->out.begin(), load->out.end());
  const auto carries = [&](Slot slot) { return slot != Instruction::kDiscard && carriers.contains(slot); };
  const Instruction* const end = load + std::min(kFarthest, program.code.data() + program.code.size() - load);
  for (const Instruction* next = load + 1; next != end; ++next) {
    if (std::ranges::none_of(next->in, carries)) continue;
    const std::string_view opcode = next->syntax->opcode;
    if (opcode.starts_with("setp")) {
      const bool swapped = !carries(next->in[0]);
      const std::uint64_t other = value_of(next->in[swapped ? 0 : 1], opcode);
      polled.awaited = other;
      if (whole) polled.relation = awaited_relation(opcode, swapped, reading.value, other);
      break;
    }
    whole = whole && (opcode.starts_with("mov") || opcode.starts_with("cvt"));
    carriers.insert(next->out[0]);
  }
  return polled;
}

}  // namespace verbatim::gpu
