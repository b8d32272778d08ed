// A decoded instruction, as a Warp executes it. The decoder turns each PTX instruction into one of these, or
// into a few if the work needs extra steps.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "emu/gpu/memory/access.hpp"
#include "emu/gpu/memory/generic_address.hpp"
#include "emu/gpu/sm/lanes.hpp"
#include "emu/sim/units.hpp"

namespace verbatim::gpu {

class Warp;
struct DecodedFunction;

// Every operand, even a constant, has a value for each lane, so an instruction reads all kinds of operand in
// the same way. The values are stored in three banks.
enum class Bank : std::uint8_t {
  kRegisters,  // The registers of the current call.
  kLiterals,   // The function's constants.
  kAddresses,  // The addresses that the function's variables and callees have in the running kernel.
};
inline constexpr std::size_t kBankCount = 3;

// A slot identifies an operand. The top two bits select the bank, and the other bits are an index into it.
using Slot = std::uint32_t;
inline constexpr unsigned kSlotIndexBits = 30;

constexpr Slot make_slot(Bank bank, std::size_t index) {
  return static_cast<Slot>(bank) << kSlotIndexBits | static_cast<Slot>(index);
}
constexpr Bank bank_of(Slot slot) { return static_cast<Bank>(slot >> kSlotIndexBits); }
constexpr std::size_t index_in_bank(Slot slot) { return slot & ((1U << kSlotIndexBits) - 1); }

// Every function reserves these registers.
inline constexpr Slot kNoRegister = 0;         // Marks an unused operand, and absorbs unwanted results.
inline constexpr Slot kFramePointer = 1;       // The start of the call's part of local memory.
inline constexpr Slot kReturnAddress = 2;      // The index of the caller's next instruction.
inline constexpr Slot kFirstFreeRegister = 3;  // The first that is not reserved.

// A warp collective is an instruction in which lanes exchange values, such as shfl.sync or vote.sync. Its
// data operands come first in Instruction::inputs, and its member mask is the last input.
using CollectiveInputs = std::array<LaneValues, 3>;
inline constexpr std::size_t kMemberMaskInput = 3;

// What one lane receives from a warp collective.
struct CollectiveResult {
  std::uint64_t value = 0;
  bool predicate = false;  // The second result, as in the "d|p" of shfl.
};

// Where a lane goes within its function after an instruction. A call counts as kNext.
enum class ControlFlow : std::uint8_t { kNext, kBranch, kIndexedBranch, kLeaveFunction };

// What an instruction does with an input that is a loop counter. LoopCounters (sm/loop_counters.hpp) uses
// this to skip the iterations of a polling loop that only counts while it waits. The default, kOther, is
// always correct: it only prevents the skipping.
enum class CounterUse : std::uint8_t { kOther, kAdd, kSubtract, kCopy, kSelect, kMask, kCompare };

struct Instruction {
  // Runs the instruction for the active lanes. Throws Fault.
  using Execute = void (*)(Warp& warp, const Instruction& instruction, LaneMask active);
  // Returns the new value of a word. `b` and `c` are the operands of atom, as the PTX manual names them.
  using AtomicOperation = std::uint64_t (*)(std::uint64_t old, std::uint64_t b, std::uint64_t c);
  // Returns the result of a warp collective for one lane.
  using Collective = CollectiveResult (*)(const CollectiveInputs& inputs, unsigned lane, LaneMask members);
  // Returns the result of bar.red, given how many threads arrived and how many had a true predicate.
  using BarrierReduction = std::uint64_t (*)(std::uint32_t true_count, std::uint32_t arrived_count);
  using Slots = std::array<Slot, 4>;

  Execute execute = nullptr;
  Slots inputs{};
  Slots outputs{};
  Slot guard = kNoRegister;       // The predicate in "@p".
  bool is_guard_negated = false;  // The guard is "@!p".
  // False for the later steps of a PTX instruction that has several, so that statistics count it once.
  bool is_first_step = true;
  // A warp's own time normally runs ahead of the simulator's clock (see sm/warp.hpp). If this is set, the
  // warp first waits for the clock to catch up, because other warps or devices can observe when the
  // instruction runs, or because it reads the time.
  bool needs_exact_time = false;
  // The instruction may branch, block or end some of its lanes, so the warp must choose lanes again after it.
  bool may_redirect_lanes = false;
  ControlFlow control_flow = ControlFlow::kNext;
  CounterUse counter_use = CounterUse::kOther;
  AccessType access{};
  Time cost{};  // The simulated time that the instruction takes, without the latency of a load.

  // A memory operand is `element_count` elements of `element_bytes` each, at the address `address_base` +
  // `address_offset` in the state space `window`. A vector move and a comparison also set the element fields.
  Slot address_base = kNoRegister;
  std::uint8_t element_bytes = 0;
  std::uint8_t element_count = 0;
  Window window = Window::kGlobal;
  std::uint64_t address_offset = 0;

  // Only some kinds of instruction use these fields.
  std::uint32_t branch_target = 0;     // An index into DecodedFunction::code.
  std::uint32_t table_index = 0;       // An index into one of the three tables of DecodedFunction.
  std::uint64_t packed_modifiers = 0;  // The format is up to `execute`.
  AtomicOperation atomic_operation = nullptr;
  Collective collective = nullptr;
  BarrierReduction barrier_reduction = nullptr;

  // The origin of the instruction.
  const DecodedFunction* function = nullptr;
  std::string_view opcode{};  // Includes the modifiers, as in "ld.global.u32".
  std::uint32_t ptx_line = 0;
  std::uint32_t location_index = 0;  // An index into DecodedFunction::locations.
};

}  // namespace verbatim::gpu
