#include "emu/gpu/sm/polls.hpp"

#include <algorithm>
#include <set>

#include "emu/gpu/sm/call_stack.hpp"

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

Test find_test(const Instruction& load) {
  constexpr std::ptrdiff_t kFarthest = 24;
  if (load.opcode.find(".cas") != std::string_view::npos) return {&load, load.in[0]};
  bool whole = true;
  std::set<Slot> carriers(load.out.begin(), load.out.end());
  const auto carries = [&](Slot slot) { return slot != Instruction::kDiscard && carriers.contains(slot); };
  const std::vector<Instruction>& code = load.routine->code;
  const Instruction* const end = &load + std::min(kFarthest, code.data() + code.size() - &load);
  for (const Instruction* next = &load + 1; next != end; ++next) {
    if (std::ranges::none_of(next->in, carries)) {
      for (const Slot slot : next->out) carriers.erase(slot);
      continue;
    }
    if (next->opcode.starts_with("setp")) return {next, next->in[carries(next->in[0]) ? 1 : 0], whole};
    whole = whole && (next->opcode.starts_with("mov") || next->opcode.starts_with("cvt"));
    carriers.insert(next->out[0]);
  }
  return {};
}

bool ends_in_vote(const Instruction& load) {
  constexpr std::size_t kLongestLoop = 256;
  const std::vector<Instruction>& code = load.routine->code;
  const auto start = static_cast<std::size_t>(&load - code.data());
  bool voted = false;
  for (std::size_t at = start; at < std::min(code.size(), start + kLongestLoop); ++at) {
    voted = voted || code[at].opcode.starts_with("vote");
    if (code[at].flow == Flow::kBranches && code[at].target <= start) return voted;
  }
  return false;
}

Polled describe_poll(const Frame* frame, const Reading& reading) {
  Polled polled{reading.address, reading.value};
  const Test test = find_test(*reading.instruction);
  if (test.comparison == nullptr || frame == nullptr) return polled;
  const std::string_view opcode = test.comparison->opcode;
  std::uint64_t other = frame->row(test.awaited)[first_of(reading.lanes)];
  if (!opcode.ends_with("64")) other &= opcode.ends_with("16") ? UINT16_MAX : UINT32_MAX;
  polled.awaited = other;
  if (test.comparison == reading.instruction) {
    polled.relation = "==";
  } else if (test.whole) {
    polled.relation = awaited_relation(opcode, test.awaited != test.comparison->in[1], reading.value, other);
  }
  return polled;
}

}  // namespace verbatim::gpu
