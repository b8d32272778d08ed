// The registers and local memory of one warp's function calls. Lanes can be in different calls, so the frames
// form a tree. Lanes that have come through the same chain of functions share a frame, whenever and from
// whichever call sites they made the calls. That lets them reconverge inside the callee.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>
#include <vector>

#include "emu/gpu/loader/loader.hpp"

namespace verbatim::gpu {

// Identifies a frame and an instruction in that frame's function:
//   bits 63 to 48  a number that falls by one with each level of calls;
//   bits 47 to 32  the frame's index in its CallStack;
//   bits 31 to 0   the instruction's index.
// A warp runs the lanes with the lowest program counter first, so a callee runs before its caller.
using ProgramCounter = std::uint64_t;
inline constexpr unsigned kCallLevelShift = 48;
inline constexpr unsigned kFrameIndexShift = 32;

constexpr std::size_t frame_index_of(ProgramCounter pc) { return pc >> kFrameIndexShift & UINT16_MAX; }
constexpr std::size_t instruction_index_of(ProgramCounter pc) { return pc & UINT32_MAX; }

struct Frame {
  LaneValues& values(Slot slot) const {
    return banks[static_cast<std::size_t>(bank_of(slot))][index_in_bank(slot)];
  }
  ProgramCounter pc_of(std::uint64_t instruction_index) const { return entry_pc | instruction_index; }
  // Returns this frame's child for calls to `callee`, or null. An idle child may have been freed.
  Frame* find_callee(const DecodedFunction& callee) const;

  const DecodedFunction* function;
  Frame* caller;  // Null for the kernel's own frame.
  ProgramCounter entry_pc;
  std::uint32_t local_offset;           // The start of the frame's part of each lane's local memory.
  std::uint32_t recursive_stack_bytes;  // The stack that recursive calls use, up to and including this one.
  std::vector<LaneValues> registers;
  std::array<LaneValues*, kBankCount> banks{};
  std::vector<Frame*> callees{};
  LaneMask occupants = 0;  // The lanes that are in this call or in its callees. A frame with none is idle.
  // For each register, the id of the last probe that saved its value. A probe is SpinDetector's test of
  // whether an iteration of a loop changes anything.
  std::vector<std::uint32_t> saved_by_probe{};
};

class CallStack {
 public:
  explicit CallStack(Gpu& gpu) : gpu_(gpu) {}
  CallStack(const CallStack&) = delete;
  CallStack& operator=(const CallStack&) = delete;
  ~CallStack();

  bool empty() const { return frames_.empty(); }
  Frame& frame_at(ProgramCounter pc) const { return *frames_[frame_index_of(pc)]; }
  std::span<std::byte> local_memory(unsigned lane) const {
    return {local_memory_.get() + std::size_t{lane} * local_bytes_per_lane_, local_bytes_per_lane_};
  }
  std::span<std::byte> local_memory_of_all_lanes() const {
    return {local_memory_.get(), std::size_t{local_bytes_per_lane_} * kWarpSize};
  }

  // Adds a frame below `caller`, or the kernel's own frame if `caller` is null. Returns null if the stack
  // overflows. The call may free idle frames, and may move local memory.
  Frame* add_frame(Frame* caller, LinkedFunction& callee, std::uint64_t stack_limit_bytes);
  void enter(Frame& frame, LaneMask lanes);
  void leave(Frame& frame, LaneMask lanes);

 private:
  std::uint32_t reserve_frame_index();
  void free_idle_frames();
  void uncount_recursive_registers(const Frame& frame);
  void grow_local_memory(std::uint32_t min_bytes_per_lane);

  Gpu& gpu_;
  std::vector<std::unique_ptr<Frame>> frames_;  // The entry of a freed frame is null.
  std::vector<std::uint32_t> free_frame_indexes_;
  std::size_t idle_register_count_ = 0;  // The registers of all the idle frames.
  std::unique_ptr<std::byte, decltype(&std::free)> local_memory_{nullptr, &std::free};
  std::uint32_t local_bytes_per_lane_ = 0;
};

}  // namespace verbatim::gpu
