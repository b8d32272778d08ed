// A kernel and the functions that it calls, linked and decoded. Every operand, constants included, is a slot
// in the warp's register file, and every frame has a fixed place in local memory, which rules out recursion.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "emu/gpu/ptx/syntax.hpp"
#include "emu/memory/observer.hpp"
#include "emu/sim/units.hpp"

namespace verbatim::gpu {

using memory::Address;
class Warp;

inline constexpr unsigned kWarpSize = 32;
using Lanes = std::uint32_t;
inline constexpr Lanes kAllLanes = ~Lanes{0};
using Slot = std::uint32_t;
// One register of all lanes. The bits above a value's type mean nothing.
using Row = std::array<std::uint64_t, kWarpSize>;

template <class Visit>
void for_each_lane(Lanes lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(static_cast<unsigned>(std::countr_zero(lanes)));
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

// How far a release makes a thread's earlier stores visible.
enum class Scope : std::uint8_t { kNone, kBlock, kGpu, kSystem };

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
  bool orders = false;   // a fence, or an access that acquires or releases
  Scope releases = Scope::kNone;
  Time cost{};

  // Memory operands: `count` elements of `size` bytes at `base` + `offset`.
  Slot base = 0;
  std::uint8_t size = 0;
  std::uint8_t count = 0;
  Window window = Window::kGlobal;
  std::uint64_t offset = 0;

  std::uint32_t target = 0;  // of a branch; otherwise an index into one of the program's tables
  Combine combine = nullptr;
  Collective collective = nullptr;

  const ptx::Module* module = nullptr;
  const ptx::Instruction* syntax = nullptr;
};

struct Extent {
  std::uint32_t offset;
  std::uint32_t size;
};

// Parameters and results, in local memory.
struct Signature {
  std::vector<Extent> parameters;
  std::vector<Extent> results;
};

struct Routine {
  Signature signature;
  std::uint32_t entry = 0;
  Slot return_address = 0;  // zero while a lane is not inside
};

enum class Special : std::uint8_t {
  kThread,  // these four have x, y and z
  kBlockSize,
  kBlock,
  kGridSize,
  kLane,
  kWarp,
  kMultiprocessor,
  kLanesEqual,
  kLanesBelow,
  kLanesUpTo,
  kLanesAbove,
  kLanesFrom,
  kDynamicSharedSize,
  kGridWorkspaceHigh,  // where cooperative_groups.h looks for it
  kGridWorkspaceLow,
};

struct SpecialRegister {
  Slot slot;
  Special what;
  std::uint8_t axis;
};

struct Program {
  std::string name;  // demangled
  std::vector<Instruction> code;
  std::uint32_t entry = 0;
  std::uint32_t slots = 1;
  std::vector<std::pair<Slot, std::uint64_t>> constants;
  std::vector<SpecialRegister> specials;

  std::vector<Extent> parameters;
  std::uint32_t parameter_bytes = 0;
  std::uint32_t local_bytes = 0;
  std::uint32_t shared_bytes = 0;  // the static part; dynamic shared memory follows it

  std::map<Address, Routine> routines;
  std::vector<Signature> call_sites;
  std::vector<std::vector<std::uint32_t>> branch_tables;
  std::vector<std::string> complaints;  // of instructions that are not implemented
};

// Where an instruction comes from: its source line, then the lines that it was inlined at, outwards. Without
// line information, its line in the PTX.
struct SourceLine {
  std::string_view file;
  std::uint32_t line;
};
std::vector<SourceLine> source_of(const Instruction& instruction);

}  // namespace verbatim::gpu
