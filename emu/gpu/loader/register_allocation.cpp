// Linear scan (Poletto and Sarkar, 1999). Each lane has its own column of the registers, so divergence
// changes nothing.
#include "emu/gpu/loader/register_allocation.hpp"

#include <algorithm>
#include <queue>
#include <utility>

#include "emu/gpu/sm/polls.hpp"

namespace verbatim::gpu {
namespace {

using Index = std::uint32_t;
constexpr Index kNone = UINT32_MAX;

struct BasicBlock {
  Index first;
  Index last;
  std::vector<Index> successors{};
  std::vector<Index> predecessors{};
  // The latest register of which each is true.
  Slot overwrites = kNone;
  Slot needs_at_start = kNone;
  Slot receives = kNone;
};

struct Lifetime {
  Index first = kNone;  // instructions
  Index last = 0;
  std::vector<Index> writers{};  // basic blocks
  std::vector<Index> overwriters{};
  std::vector<Index> early_readers{};  // which read it before they overwrite it

  void include(Index instruction) {
    first = std::min(first, instruction);
    last = std::max(last, instruction);
  }
};

bool is_renamed(Slot slot) { return slot >= kFirstFreeRegister && bank_of(slot) == Bank::kRegisters; }

template <class Code, class Visit>
void for_each_input(Code& instruction, Visit visit) {
  for (auto& slot : instruction.in) visit(slot);
  visit(instruction.guard);
  visit(instruction.base);
}

std::span<const Index> targets_of(const Routine& routine, const Instruction& instruction) {
  if (instruction.flow == Flow::kBranches) return {&instruction.target, 1};
  if (instruction.flow == Flow::kBranchesByTable) return routine.branch_tables[instruction.target];
  return {};
}

std::vector<BasicBlock> basic_blocks(const Routine& routine) {
  const auto size = static_cast<Index>(routine.code.size());
  std::vector<bool> begins(size + 1);
  for (Index at = 0; at < size; ++at) {
    if (routine.code[at].flow != Flow::kContinues) begins[at + 1] = true;
    for (const Index target : targets_of(routine, routine.code[at])) begins[target] = true;
  }
  std::vector<BasicBlock> blocks;
  std::vector<Index> block_of(size);
  for (Index at = 0; at < size; ++at) {
    if (at == 0 || begins[at]) blocks.push_back({at, at});
    blocks.back().last = at;
    block_of[at] = static_cast<Index>(blocks.size() - 1);
  }
  for (Index from = 0; from < blocks.size(); ++from) {
    const auto connect = [&](Index to) {
      blocks[from].successors.push_back(to);
      blocks[to].predecessors.push_back(from);
    };
    const Instruction& last = routine.code[blocks[from].last];
    for (const Index target : targets_of(routine, last)) connect(block_of[target]);
    if ((last.flow == Flow::kContinues || last.guard != Instruction::kDiscard) && from + 1 < blocks.size())
      connect(from + 1);
  }
  return blocks;
}

std::vector<Lifetime> find_uses(const Routine& routine, const std::vector<BasicBlock>& blocks) {
  std::vector<Lifetime> lifetimes(routine.registers);
  for (Index block = 0; block < blocks.size(); ++block) {
    const auto has = [&](const std::vector<Index>& list) { return !list.empty() && list.back() == block; };
    const auto add_to = [&](std::vector<Index>& list) {
      if (!has(list)) list.push_back(block);
    };
    for (Index at = blocks[block].first; at <= blocks[block].last; ++at) {
      const Instruction& instruction = routine.code[at];
      for_each_input(instruction, [&](Slot slot) {
        if (!is_renamed(slot)) return;
        lifetimes[slot].include(at);
        if (!has(lifetimes[slot].overwriters)) add_to(lifetimes[slot].early_readers);
      });
      for (const Slot slot : instruction.out) {
        if (!is_renamed(slot)) continue;
        lifetimes[slot].include(at);
        add_to(lifetimes[slot].writers);
        if (instruction.guard == Instruction::kDiscard) add_to(lifetimes[slot].overwriters);
      }
    }
  }
  return lifetimes;
}

// Backwards from its readers, and then forwards from its writers. The second pass matters because nvcc leaves
// many registers unwritten on some path, which would make them live from the function's start.
void extend_across_blocks(Slot slot, Lifetime& lifetime, std::vector<BasicBlock>& blocks) {
  for (const Index block : lifetime.overwriters) blocks[block].overwrites = slot;
  for (std::vector<Index>& work = lifetime.early_readers; !work.empty();) {
    BasicBlock& block = blocks[work.back()];
    work.pop_back();
    if (std::exchange(block.needs_at_start, slot) == slot) continue;
    for (const Index before : block.predecessors) {
      if (blocks[before].overwrites != slot) work.push_back(before);
    }
  }
  for (std::vector<Index>& work = lifetime.writers; !work.empty();) {
    const BasicBlock& block = blocks[work.back()];
    work.pop_back();
    for (const Index after : block.successors) {
      if (blocks[after].needs_at_start != slot) continue;
      lifetime.include(block.last);
      lifetime.include(blocks[after].first);
      if (std::exchange(blocks[after].receives, slot) != slot) work.push_back(after);
    }
  }
}

// A report of a hang says what a polling loop awaits, so that value must last the whole turn.
void keep_awaited_values(const Routine& routine, std::vector<Lifetime>& lifetimes) {
  constexpr Index kLongestLoop = 128;
  for (Index end = 0; end < routine.code.size(); ++end) {
    const Instruction& branch = routine.code[end];
    if (branch.flow != Flow::kBranches || branch.target > end || end - branch.target > kLongestLoop) continue;
    for (Index at = branch.target; at < end; ++at) {
      const Slot awaited = routine.code[at].access.is_strong() ? find_test(routine.code[at]).awaited : 0;
      if (!is_renamed(awaited)) continue;
      lifetimes[awaited].include(branch.target);
      lifetimes[awaited].include(end);
    }
  }
}

}  // namespace

void allocate_registers(Routine& routine) {
  std::vector<BasicBlock> blocks = basic_blocks(routine);
  std::vector<Lifetime> lifetimes = find_uses(routine, blocks);
  std::vector<Slot> used;
  for (Slot slot = 0; slot < lifetimes.size(); ++slot) {
    if (lifetimes[slot].first == kNone) continue;
    used.push_back(slot);
    if (!lifetimes[slot].early_readers.empty()) extend_across_blocks(slot, lifetimes[slot], blocks);
  }
  keep_awaited_values(routine, lifetimes);
  std::ranges::stable_sort(used, {}, [&](Slot slot) { return lifetimes[slot].first; });

  using Taken = std::pair<Index, Slot>;  // until which instruction
  std::priority_queue<Taken, std::vector<Taken>, std::greater<>> taken;
  std::vector<Slot> vacant;
  std::vector<Slot> renamed(lifetimes.size());
  routine.registers = kFirstFreeRegister;
  for (const Slot slot : used) {
    // A result never shares with an input of its own instruction, which may write before it has read all.
    for (; !taken.empty() && taken.top().first < lifetimes[slot].first; taken.pop())
      vacant.push_back(taken.top().second);
    if (vacant.empty()) vacant.push_back(routine.registers++);
    renamed[slot] = vacant.back();
    vacant.pop_back();
    taken.emplace(lifetimes[slot].last, renamed[slot]);
  }
  const auto rename = [&](Slot& slot) { slot = is_renamed(slot) ? renamed[slot] : slot; };
  for (Instruction& instruction : routine.code) {
    for_each_input(instruction, rename);
    std::ranges::for_each(instruction.out, rename);
  }
}

}  // namespace verbatim::gpu
