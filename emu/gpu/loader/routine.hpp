// One PTX function, decoded. It holds no address, so all kernels and processes share it.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "emu/gpu/memory/access.hpp"
#include "emu/gpu/ptx/syntax.hpp"
#include "emu/memory/observer.hpp"
#include "emu/sim/units.hpp"

namespace verbatim::gpu {

using memory::Address;
class Warp;

inline constexpr unsigned kWarpSize = 32;
using Lanes = std::uint32_t;
inline constexpr Lanes kAllLanes = ~Lanes{0};
// One register of all lanes. The bits above a value's type mean nothing.
using Row = std::array<std::uint64_t, kWarpSize>;

// Every operand is a row, in one of three banks: the registers of the call, the routine's literals, and the
// addresses that its names have for the running kernel.
using Slot = std::uint32_t;
enum class Bank : std::uint8_t { kRegisters, kLiterals, kAddresses };
constexpr Slot slot_in(Bank bank, std::size_t index) {
  return static_cast<Slot>(bank) << 30 | static_cast<Slot>(index);
}
constexpr Bank bank_of(Slot slot) { return static_cast<Bank>(slot >> 30); }
constexpr std::size_t index_in_bank(Slot slot) { return slot & ((1U << 30) - 1); }

// Register 0 takes results that nobody wants.
inline constexpr Slot kFramePointer = 1;  // where the call's part of local memory begins
inline constexpr Slot kReturnAddress = 2;
inline constexpr Slot kFirstFreeRegister = 3;

inline constexpr std::uint32_t kMaxLocalBytes = 512 * 1024;  // of a thread, in CUDA

constexpr unsigned first_of(Lanes lanes) { return static_cast<unsigned>(std::countr_zero(lanes)); }

template <class Visit>
void for_each_lane(Lanes lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(first_of(lanes));
}

// The same for a short `visit` whose lanes do not depend on each other. A whole warp then takes several at
// once.
template <class Visit>
[[gnu::always_inline]] inline void for_lanes_at_once(Lanes lanes, Visit visit) {
  if (lanes != kAllLanes) return for_each_lane(lanes, visit);
#if !defined(__clang__)
#pragma GCC ivdep
#pragma GCC unroll 16
#endif
  for (unsigned lane = 0; lane < kWarpSize; ++lane) visit(lane);
}

// Without an early way out, so that it takes several lanes at once.
inline bool all_same(const Row& values) {
  std::uint64_t differences = 0;
  for (const std::uint64_t value : values) differences |= value ^ values[0];
  return differences == 0;
}

// Where the other state spaces lie among generic addresses: above any address of a process, 4 GiB apart.
enum class Window : Address {
  kGlobal = 0,
  kShared = 0x7e00'0001'0000'0000,
  kLocal = 0x7e00'0002'0000'0000,
  kParameters = 0x7e00'0003'0000'0000,
  kFunctions = 0x7e00'0004'0000'0000,
};
constexpr Address in_window(Window window, Address offset) {
  return window == Window::kGlobal ? offset : static_cast<Address>(window) | (offset & UINT32_MAX);
}
constexpr Window window_of(Address address) {
  const Address high = address & ~Address{UINT32_MAX};
  return high >= static_cast<Address>(Window::kShared) && high <= static_cast<Address>(Window::kFunctions)
             ? static_cast<Window>(high)
             : Window::kGlobal;
}

// What the lanes of a warp-wide operation bring to it, and what each takes away.
using Contributions = std::array<Row, 3>;
struct Share {
  std::uint64_t value = 0;
  bool predicate = false;
};

// Where a lane goes after an instruction, within its function.
enum class Flow : std::uint8_t { kContinues, kBranches, kBranchesByTable, kLeaves };

// What an instruction does with a loop's counter, if it may take one: see loop_counters.hpp.
enum class Counting : std::uint8_t { kNone, kAdds, kSubtracts, kCopies, kSelects, kMasks, kCompares };

struct Instruction {
  using Execute = void (*)(Warp&, const Instruction&, Lanes);
  using Combine = std::uint64_t (*)(std::uint64_t old, std::uint64_t b, std::uint64_t c);
  using Collective = Share (*)(const Contributions&, unsigned lane, Lanes members);
  static constexpr Slot kDiscard = 0;

  Execute execute = nullptr;
  std::array<Slot, 4> in{};
  std::array<Slot, 4> out{};
  Slot guard = kDiscard;  // none
  bool guard_negated = false;
  bool counted = true;   // false for the extra steps of a PTX instruction that takes several
  bool visible = false;  // to other warps or devices, so it runs at its exact time
  bool steers = false;   // it may change which lanes run, or where
  Flow flow = Flow::kContinues;
  Counting counting = Counting::kNone;
  AccessType access{};
  Time cost{};

  // Memory operands: `count` elements of `size` bytes at `base` + `offset`.
  Slot base = 0;
  std::uint8_t size = 0;
  std::uint8_t count = 0;
  Window window = Window::kGlobal;
  std::uint64_t offset = 0;

  std::uint32_t target = 0;  // of a branch; otherwise an index into one of the routine's tables
  Combine combine = nullptr;
  Collective collective = nullptr;

  const Routine* routine = nullptr;
  std::string_view opcode{};
  std::uint32_t line = 0;      // in the PTX
  std::uint32_t location = 0;  // in the routine's table
};

struct Extent {
  std::uint32_t offset;
  std::uint32_t size;
};

constexpr std::uint32_t align_up(std::uint32_t value, std::uint32_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}
// Places a variable behind the `used` bytes. Throws ptx::Error if they become more than any GPU has.
Extent append(const ptx::Module& module, const ptx::Variable& variable, std::uint32_t& used);

// Parameters and results, in a frame's local memory.
struct Signature {
  std::vector<Extent> parameters;
  std::vector<Extent> results;
};

// A name of the module, or a shared variable that the function itself declares.
struct Reference {
  std::string_view name;
  const ptx::Variable* own_shared;
};

struct Routine {
  const ptx::Module* module;
  const ptx::Function* function;
  std::vector<Instruction> code{};
  Slot registers = kFirstFreeRegister;
  std::vector<Row> literals{};
  std::vector<Reference> references{};  // in the order of the bank of addresses

  Signature signature{};
  std::uint32_t frame_bytes = 0;  // of local memory
  std::uint32_t frame_alignment = 16;

  std::vector<Signature> call_sites{};
  std::vector<std::vector<std::uint32_t>> branch_tables{};
  std::vector<std::string> complaints{};  // of instructions that are not implemented
  std::vector<ptx::Location> locations{};
  ptx::Names names{};
};

// Where an instruction comes from: its source line, then the lines that it was inlined at, outwards. Without
// line information, its line in the PTX.
struct SourceLine {
  std::string_view file;
  std::uint32_t line;
};
std::vector<SourceLine> source_of(const Instruction& instruction);

}  // namespace verbatim::gpu
