// Linear scan register allocation (Poletto and Sarkar, 1999). Each lane has its own copy of every register,
// so divergence needs no special treatment.
#include "emu/gpu/loader/register_allocation.hpp"

#include <algorithm>
#include <compare>
#include <queue>
#include <span>

#include "emu/gpu/sm/polls.hpp"

namespace verbatim::gpu {
namespace {

using InstructionIndex = std::uint32_t;
using BlockIndex = std::uint32_t;
constexpr std::uint32_t kUnset = UINT32_MAX;

struct BasicBlock {
  InstructionIndex first;
  InstructionIndex last;
  std::vector<BlockIndex> successors{};
  std::vector<BlockIndex> predecessors{};

  // Liveness is computed for one register at a time. Each field below holds the latest register for which its
  // statement was found to be true. A field that holds any other register counts as false, so the fields
  // never need clearing.
  Slot overwritten_register = kUnset;  // The block writes the register unconditionally.
  Slot live_in_register = kUnset;      // The register's value on entry to the block may be read.
  Slot reaching_register = kUnset;     // A write to the register reaches the block's entry.
};

// The range of instructions over which a register must keep its value, and the basic blocks that use it.
struct LiveInterval {
  InstructionIndex first = kUnset;
  InstructionIndex last = 0;
  std::vector<BlockIndex> writers{};
  std::vector<BlockIndex> unconditional_writers{};
  std::vector<BlockIndex> readers_of_incoming_value{};  // They read the register before they overwrite it.

  bool is_used() const { return first != kUnset; }
  void extend_to(InstructionIndex instruction) {
    first = std::min(first, instruction);
    last = std::max(last, instruction);
  }
};

bool is_allocatable(Slot slot) { return slot >= kFirstFreeRegister && bank_of(slot) == Bank::kRegisters; }

template <class MaybeConstInstruction, class Visit>
void for_each_input(MaybeConstInstruction& instruction, Visit visit) {
  for (auto& slot : instruction.inputs) visit(slot);
  visit(instruction.guard);
  visit(instruction.address_base);
}

std::span<const InstructionIndex> branch_targets_of(const Instruction& instruction) {
  if (instruction.control_flow == ControlFlow::kBranch) return {&instruction.branch_target, 1};
  if (instruction.control_flow == ControlFlow::kIndexedBranch)
    return instruction.function->branch_tables[instruction.table_index];
  return {};
}

std::vector<BasicBlock> find_basic_blocks(const std::vector<Instruction>& code) {
  const auto code_size = static_cast<InstructionIndex>(code.size());
  std::vector<bool> starts_block(code_size + 1);
  starts_block[0] = true;
  for (InstructionIndex index = 0; index < code_size; ++index) {
    if (code[index].control_flow != ControlFlow::kNext) starts_block[index + 1] = true;
    for (const InstructionIndex target : branch_targets_of(code[index])) starts_block[target] = true;
  }
  std::vector<BasicBlock> blocks;
  std::vector<BlockIndex> block_of(code_size);
  for (InstructionIndex index = 0; index < code_size; ++index) {
    if (starts_block[index]) blocks.push_back({.first = index, .last = index});
    blocks.back().last = index;
    block_of[index] = static_cast<BlockIndex>(blocks.size() - 1);
  }
  for (BlockIndex block = 0; block < blocks.size(); ++block) {
    const auto add_successor = [&](BlockIndex successor) {
      blocks[block].successors.push_back(successor);
      blocks[successor].predecessors.push_back(block);
    };
    const Instruction& last = code[blocks[block].last];
    for (const InstructionIndex target : branch_targets_of(last)) add_successor(block_of[target]);
    const bool can_fall_through = last.control_flow == ControlFlow::kNext || last.guard != kNoRegister;
    if (can_fall_through && block + 1 < blocks.size()) add_successor(block + 1);
  }
  return blocks;
}

// Returns an interval for each register, which so far covers only the instructions that name the register.
std::vector<LiveInterval> find_uses(const DecodedFunction& function, const std::vector<BasicBlock>& blocks) {
  std::vector<LiveInterval> intervals(function.register_count);
  for (BlockIndex block = 0; block < blocks.size(); ++block) {
    const auto is_block_in = [&](const std::vector<BlockIndex>& list) {
      return !list.empty() && list.back() == block;
    };
    const auto add_block_to = [&](std::vector<BlockIndex>& list) {
      if (!is_block_in(list)) list.push_back(block);
    };
    for (InstructionIndex index = blocks[block].first; index <= blocks[block].last; ++index) {
      const Instruction& instruction = function.code[index];
      for_each_input(instruction, [&](Slot slot) {
        if (!is_allocatable(slot)) return;
        LiveInterval& interval = intervals[slot];
        interval.extend_to(index);
        if (!is_block_in(interval.unconditional_writers)) add_block_to(interval.readers_of_incoming_value);
      });
      for (const Slot slot : instruction.outputs) {
        if (!is_allocatable(slot)) continue;
        LiveInterval& interval = intervals[slot];
        interval.extend_to(index);
        add_block_to(interval.writers);
        if (instruction.guard == kNoRegister) add_block_to(interval.unconditional_writers);
      }
    }
  }
  return intervals;
}

// Extends the interval over every edge on a path from a write of the register to a read. The search goes
// backwards from the readers, and then forwards from the writers. The second pass matters because nvcc leaves
// many registers unwritten on some path, and they would otherwise be live from the start of the function.
void extend_across_blocks(Slot slot, LiveInterval& interval, std::vector<BasicBlock>& blocks) {
  for (const BlockIndex writer : interval.unconditional_writers) blocks[writer].overwritten_register = slot;

  std::vector<BlockIndex> work_list = std::move(interval.readers_of_incoming_value);
  while (!work_list.empty()) {
    BasicBlock& block = blocks[work_list.back()];
    work_list.pop_back();
    if (block.live_in_register == slot) continue;
    block.live_in_register = slot;
    for (const BlockIndex predecessor : block.predecessors) {
      if (blocks[predecessor].overwritten_register != slot) work_list.push_back(predecessor);
    }
  }

  work_list = std::move(interval.writers);
  while (!work_list.empty()) {
    const BasicBlock& block = blocks[work_list.back()];
    work_list.pop_back();
    for (const BlockIndex successor_index : block.successors) {
      BasicBlock& successor = blocks[successor_index];
      if (successor.live_in_register != slot) continue;
      interval.extend_to(block.last);
      interval.extend_to(successor.first);
      if (successor.reaching_register == slot) continue;
      successor.reaching_register = slot;
      work_list.push_back(successor_index);
    }
  }
}

// A hang report shows the value that a polling loop waits for, and reads that value from a register. The
// register must therefore stay live throughout the loop. A polling loop is taken to be a short loop that has
// a strong (volatile, relaxed or atomic) access.
void keep_awaited_values_live(const std::vector<Instruction>& code, std::vector<LiveInterval>& intervals) {
  // An arbitrary bound on "short". A larger one would cover more loops, but keep more registers live.
  constexpr InstructionIndex kMaxLoopInstructions = 128;
  for (InstructionIndex loop_end = 0; loop_end < code.size(); ++loop_end) {
    if (code[loop_end].control_flow != ControlFlow::kBranch) continue;
    const InstructionIndex loop_start = code[loop_end].branch_target;
    if (loop_start > loop_end || loop_end - loop_start > kMaxLoopInstructions) continue;
    for (InstructionIndex index = loop_start; index < loop_end; ++index) {
      if (!code[index].access.is_strong()) continue;
      const Slot awaited = find_poll_comparison(code[index]).awaited_operand;
      if (!is_allocatable(awaited)) continue;
      intervals[awaited].extend_to(loop_start);
      intervals[awaited].extend_to(loop_end);
    }
  }
}

// A new register that is in use up to and including the instruction `last_use`.
struct BusyRegister {
  InstructionIndex last_use;
  Slot slot;

  auto operator<=>(const BusyRegister&) const = default;
};

}  // namespace

void allocate_registers(DecodedFunction& function) {
  std::vector<BasicBlock> blocks = find_basic_blocks(function.code);
  std::vector<LiveInterval> intervals = find_uses(function, blocks);
  std::vector<Slot> old_slots;
  for (Slot slot = 0; slot < intervals.size(); ++slot) {
    if (!intervals[slot].is_used()) continue;
    old_slots.push_back(slot);
    if (!intervals[slot].readers_of_incoming_value.empty())
      extend_across_blocks(slot, intervals[slot], blocks);
  }
  keep_awaited_values_live(function.code, intervals);
  std::ranges::stable_sort(old_slots, {}, [&](Slot slot) { return intervals[slot].first; });

  std::priority_queue<BusyRegister, std::vector<BusyRegister>, std::greater<>> busy;
  std::vector<Slot> free_slots;
  std::vector<Slot> new_slot_of(intervals.size());
  function.register_count = kFirstFreeRegister;
  for (const Slot old_slot : old_slots) {
    // The comparison is strict, so a result never shares a register with an input of the same instruction.
    // An instruction may write a result before it has read all its inputs.
    while (!busy.empty() && busy.top().last_use < intervals[old_slot].first) {
      free_slots.push_back(busy.top().slot);
      busy.pop();
    }
    if (free_slots.empty()) free_slots.push_back(function.register_count++);
    new_slot_of[old_slot] = free_slots.back();
    free_slots.pop_back();
    busy.push({.last_use = intervals[old_slot].last, .slot = new_slot_of[old_slot]});
  }

  const auto renumber = [&](Slot& slot) {
    if (is_allocatable(slot)) slot = new_slot_of[slot];
  };
  for (Instruction& instruction : function.code) {
    for_each_input(instruction, renumber);
    std::ranges::for_each(instruction.outputs, renumber);
  }
}

}  // namespace verbatim::gpu
