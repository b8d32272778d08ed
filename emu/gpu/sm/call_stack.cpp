#include "emu/gpu/sm/call_stack.hpp"

#include <algorithm>
#include <cstring>

#include "emu/gpu/gpu.hpp"

namespace verbatim::gpu {
namespace {

// A frame is idle when all lanes have returned from it. Idle frames are kept for the next call, until
// together they hold more registers than this. The value trades the simulator's memory against the time to
// allocate frames.
constexpr std::size_t kMaxIdleRegisters = 128;
// A ProgramCounter has 16 bits for the frame's index.
constexpr std::size_t kMaxFrames = UINT16_MAX;
// On a real GPU, a frame holds at least the return address.
constexpr std::uint32_t kMinFrameBytes = 8;
// All the recursive calls on one GPU together may take 1 GiB of the simulator's memory. The limit is
// arbitrary.
constexpr std::uint64_t kMaxRecursiveRegisters = (1 << 30) / sizeof(LaneValues);

bool is_recursive(const Frame& frame) {
  return frame.caller != nullptr && frame.recursive_stack_bytes > frame.caller->recursive_stack_bytes;
}

// CUDA sizes the stack for all non-recursive calls by itself. Only recursive calls count towards the limit
// that the program sets.
std::uint64_t recursive_stack_bytes_after_call(const Frame* caller, const DecodedFunction& callee) {
  if (caller == nullptr) return 0;
  for (const Frame* ancestor = caller; ancestor != nullptr; ancestor = ancestor->caller) {
    if (ancestor->function == &callee)
      return caller->recursive_stack_bytes + kMinFrameBytes + callee.declaration->local_bytes;
  }
  return caller->recursive_stack_bytes;
}

// The level counts down from the kernel's frame, so that a callee has lower program counters than its caller.
// See ProgramCounter.
ProgramCounter make_entry_pc(const Frame* caller, std::uint32_t frame_index) {
  const std::uint64_t caller_level = caller != nullptr ? caller->entry_pc >> kCallLevelShift : UINT16_MAX;
  return (caller_level - 1) << kCallLevelShift | ProgramCounter{frame_index} << kFrameIndexShift;
}

}  // namespace

Frame* Frame::find_callee(const DecodedFunction& callee) const {
  const auto found = std::ranges::find(callees, &callee, &Frame::function);
  return found != callees.end() ? *found : nullptr;
}

CallStack::~CallStack() {
  for (const auto& frame : frames_) {
    if (frame) uncount_recursive_registers(*frame);
  }
}

Frame* CallStack::add_frame(Frame* caller, LinkedFunction& callee, std::uint64_t stack_limit_bytes) {
  if (idle_register_count_ > kMaxIdleRegisters) free_idle_frames();
  DecodedFunction& function = *callee.decoded;
  const std::uint64_t stack_bytes = recursive_stack_bytes_after_call(caller, function);
  const std::uint32_t caller_local_end =
      caller != nullptr ? caller->local_offset + caller->function->frame_bytes : 0;
  const std::uint32_t local_offset = align_up(caller_local_end, function.frame_alignment);
  const std::uint32_t local_end = local_offset + function.frame_bytes;
  const bool exceeds_cuda_limit = stack_bytes > stack_limit_bytes || local_end > kMaxLocalBytes;
  const bool exceeds_simulator_limit =
      frames_.size() >= kMaxFrames ||
      (stack_bytes > 0 && gpu_.recursive_register_count() > kMaxRecursiveRegisters);
  if (exceeds_cuda_limit || exceeds_simulator_limit) return nullptr;

  grow_local_memory(align_up(local_end, kMaxAccessBytes));
  const std::uint32_t index = reserve_frame_index();
  frames_[index] =
      std::make_unique<Frame>(Frame{.function = &function,
                                    .caller = caller,
                                    .entry_pc = make_entry_pc(caller, index),
                                    .local_offset = local_offset,
                                    .recursive_stack_bytes = static_cast<std::uint32_t>(stack_bytes),
                                    .registers = std::vector<LaneValues>(function.register_count)});
  Frame& frame = *frames_[index];
  frame.banks = {frame.registers.data(), function.literals.data(), callee.addresses.data()};
  frame.values(kFramePointer).fill(local_offset);
  if (caller != nullptr) caller->callees.push_back(&frame);
  if (is_recursive(frame)) gpu_.recursive_register_count() += frame.registers.size();
  idle_register_count_ += frame.registers.size();
  return &frame;
}

void CallStack::enter(Frame& frame, LaneMask lanes) {
  if (frame.occupants == 0) idle_register_count_ -= frame.registers.size();
  frame.occupants |= lanes;
}

void CallStack::leave(Frame& frame, LaneMask lanes) {
  frame.occupants &= ~lanes;
  if (frame.occupants == 0) idle_register_count_ += frame.registers.size();
}

std::uint32_t CallStack::reserve_frame_index() {
  if (free_frame_indexes_.empty()) {
    frames_.emplace_back();
    return static_cast<std::uint32_t>(frames_.size() - 1);
  }
  const std::uint32_t index = free_frame_indexes_.back();
  free_frame_indexes_.pop_back();
  return index;
}

void CallStack::free_idle_frames() {
  // The first pass follows pointers between frames, so no frame is freed until the second.
  for (const auto& frame : frames_) {
    if (!frame) continue;
    if (frame->occupants == 0) uncount_recursive_registers(*frame);
    std::erase_if(frame->callees, [](const Frame* callee) { return callee->occupants == 0; });
  }
  for (std::uint32_t index = 0; index < frames_.size(); ++index) {
    if (!frames_[index] || frames_[index]->occupants != 0) continue;
    frames_[index].reset();
    free_frame_indexes_.push_back(index);
  }
  idle_register_count_ = 0;
}

void CallStack::uncount_recursive_registers(const Frame& frame) {
  if (is_recursive(frame)) gpu_.recursive_register_count() -= frame.registers.size();
}

void CallStack::grow_local_memory(std::uint32_t min_bytes_per_lane) {
  if (min_bytes_per_lane <= local_bytes_per_lane_) return;
  // Growing by at least a quarter keeps a deep recursion from copying the memory at every call.
  const std::uint32_t grown_bytes =
      align_up(local_bytes_per_lane_ + local_bytes_per_lane_ / 4, kMaxAccessBytes);
  const std::uint32_t bytes_per_lane = std::min(std::max(min_bytes_per_lane, grown_bytes), kMaxLocalBytes);
  // With calloc, the pages of a large array take no memory until they are used.
  decltype(local_memory_) larger(static_cast<std::byte*>(std::calloc(bytes_per_lane, kWarpSize)), &std::free);
  if (!larger) throw std::bad_alloc();
  if (local_bytes_per_lane_ > 0) {
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      std::memcpy(larger.get() + std::size_t{lane} * bytes_per_lane, local_memory(lane).data(),
                  local_bytes_per_lane_);
  }
  local_memory_ = std::move(larger);
  local_bytes_per_lane_ = bytes_per_lane;
}

}  // namespace verbatim::gpu
