#include "emu/gpu/sm/polls.hpp"

#include <algorithm>
#include <set>

#include "emu/gpu/sm/call_stack.hpp"

namespace verbatim::gpu {
namespace {

// Returns the relation between a polled word and the value that it is compared with, such as ">=", that would
// end the loop. The loop continues while the comparison has its present result, so the loop waits for the
// opposite result.
std::string_view awaited_relation(std::string_view setp_opcode, bool is_word_second_operand,
                                  std::uint64_t word, std::uint64_t awaited) {
  const std::string_view comparison = setp_opcode.substr(std::string_view("setp.").size(), 2);
  if (comparison == "eq" || comparison == "ne") return word == awaited ? "!=" : "==";
  // The loop may branch on the result or on its negation, so an operator and its opposite are treated alike.
  // For operands a and b, lt and ge (unsigned: lo and hs) both test whether a < b. The other operators all
  // test whether a > b.
  const bool is_lt_or_ge =
      comparison == "lt" || comparison == "lo" || comparison == "ge" || comparison == "hs";
  // The loop therefore tests whether word < awaited in two cases: with lt or ge if the word is a, and with
  // the other operators if the word is b. In the remaining two cases it tests whether word > awaited.
  if (is_lt_or_ge != is_word_second_operand) return word < awaited ? ">=" : "<";
  return word > awaited ? "<=" : ">";
}

// Returns the mask of the type at the end of an opcode such as setp.ne.u32.
std::uint64_t operand_mask_of(std::string_view opcode) {
  if (opcode.ends_with("64")) return UINT64_MAX;
  return opcode.ends_with("16") ? UINT16_MAX : UINT32_MAX;
}

std::size_t index_in_function(const Instruction& instruction) {
  return static_cast<std::size_t>(&instruction - instruction.function->code.data());
}

}  // namespace

std::vector<LoadedWord> RecentPolls::repeated_words(Time now) const {
  // An older load is taken to belong to a loop that has ended. A polling loop may call nanosleep, which takes
  // at most 1 ms of simulated time, and this leaves a margin.
  constexpr Time kMaxPollInterval = 2ms;
  std::vector<LoadedWord> words;
  for (const Entry& entry : entries_) {
    if (entry.is_repeated && now - entry.time <= kMaxPollInterval) words.push_back(entry.word);
  }
  return words;
}

PollComparison find_poll_comparison(const Instruction& load) {
  // An arbitrary limit on how far after the load its comparison is searched for, in instructions.
  constexpr std::size_t kMaxDistance = 24;
  const bool is_compare_and_swap = load.opcode.find(".cas") != std::string_view::npos;
  if (is_compare_and_swap) return {.comparison = &load, .awaited_operand = load.inputs[0]};

  // The registers whose values are computed from the loaded word.
  std::set<Slot> derived_slots(load.outputs.begin(), load.outputs.end());
  const auto is_derived = [&](Slot slot) { return slot != kNoRegister && derived_slots.contains(slot); };
  bool is_unmodified = true;
  const std::vector<Instruction>& code = load.function->code;
  const std::size_t load_index = index_in_function(load);
  for (std::size_t index = load_index + 1; index < std::min(code.size(), load_index + kMaxDistance);
       ++index) {
    const Instruction& next = code[index];
    if (std::ranges::none_of(next.inputs, is_derived)) {
      for (const Slot slot : next.outputs) derived_slots.erase(slot);
      continue;
    }
    if (next.opcode.starts_with("setp")) {
      const Slot other_operand = is_derived(next.inputs[0]) ? next.inputs[1] : next.inputs[0];
      return {.comparison = &next, .awaited_operand = other_operand, .is_value_unmodified = is_unmodified};
    }
    if (!next.opcode.starts_with("mov") && !next.opcode.starts_with("cvt")) is_unmodified = false;
    derived_slots.insert(next.outputs[0]);
  }
  return {};
}

bool is_in_loop_with_vote(const Instruction& load) {
  // An arbitrary limit on how far after the load the loop's backward branch is searched for.
  constexpr std::size_t kMaxLoopInstructions = 256;
  const std::vector<Instruction>& code = load.function->code;
  const std::size_t load_index = index_in_function(load);
  bool has_vote = false;
  for (std::size_t index = load_index; index < std::min(code.size(), load_index + kMaxLoopInstructions);
       ++index) {
    const Instruction& next = code[index];
    if (next.opcode.starts_with("vote")) has_vote = true;
    if (next.control_flow == ControlFlow::kBranch && next.branch_target <= load_index) return has_vote;
  }
  return false;
}

PolledWord describe_poll(const Frame* frame, const LoadedWord& word) {
  PolledWord polled{.address = word.address, .value = word.value};
  const PollComparison poll = find_poll_comparison(*word.instruction);
  if (poll.comparison == nullptr || frame == nullptr) return polled;
  const std::string_view opcode = poll.comparison->opcode;
  const std::uint64_t awaited =
      frame->values(poll.awaited_operand)[first_lane_of(word.lanes)] & operand_mask_of(opcode);
  polled.awaited_value = awaited;
  const bool is_compare_and_swap = poll.comparison == word.instruction;
  if (is_compare_and_swap) {
    polled.relation = "==";
  } else if (poll.is_value_unmodified) {
    const bool is_word_second_operand = poll.awaited_operand != poll.comparison->inputs[1];
    // With their sign bits flipped, signed values compare as unsigned ones do.
    const std::uint64_t mask = operand_mask_of(opcode);
    const bool is_signed = opcode.substr(opcode.rfind('.')).starts_with(".s");
    const std::uint64_t sign_bit = is_signed ? mask / 2 + 1 : 0;
    polled.relation =
        awaited_relation(opcode, is_word_second_operand, (word.value & mask) ^ sign_bit, awaited ^ sign_bit);
  }
  return polled;
}

}  // namespace verbatim::gpu
