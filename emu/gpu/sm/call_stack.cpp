#include "emu/gpu/sm/call_stack.hpp"

#include <algorithm>
#include <cstring>

#include "emu/gpu/gpu.hpp"

namespace verbatim::gpu {
namespace {

constexpr std::size_t kMaxIdleRegisters = 128;
// A real frame holds at least the return address.
constexpr std::uint32_t kMinFrameBytes = 8;
// For all the recursive calls on one GPU: 1 GiB.
constexpr std::uint64_t kMaxRecursiveRegisters = (1 << 30) / sizeof(Row);

bool is_recursive(const Frame& frame) {
  return frame.caller != nullptr && frame.stack_used > frame.caller->stack_used;
}

// CUDA makes room for all calls but recursive ones, which must fit in the limit that the program has set.
std::uint64_t stack_for(const Frame* caller, const Routine& callee) {
  const Frame* earlier = caller;
  while (earlier != nullptr && earlier->routine != &callee) earlier = earlier->caller;
  return (caller != nullptr ? caller->stack_used : 0) +
         (earlier != nullptr ? kMinFrameBytes + callee.function->local_bytes : 0);
}

}  // namespace

CallStack::~CallStack() {
  for (const auto& frame : frames_) {
    if (frame) release(*frame);
  }
}

void CallStack::release(const Frame& frame) {
  if (is_recursive(frame)) gpu_.recursive_registers() -= frame.registers.size();
}

Frame* CallStack::find(const Frame& caller, const Routine& callee) {
  const auto found = std::ranges::find(caller.callees, &callee, &Frame::routine);
  return found != caller.callees.end() ? *found : nullptr;
}

Frame* CallStack::add(Frame* caller, Program::Linked& callee, std::uint64_t stack_limit) {
  if (idle_registers_ > kMaxIdleRegisters) drop_idle_frames();
  Routine& routine = *callee.routine;
  const std::uint64_t stack = stack_for(caller, routine);
  const std::uint32_t local_start = align_up(
      caller != nullptr ? caller->local_start + caller->routine->frame_bytes : 0, routine.frame_alignment);
  const Position height = caller != nullptr ? caller->start >> 48 : UINT16_MAX;
  if (stack > stack_limit || local_start + routine.frame_bytes > kMaxLocalBytes ||
      frames_.size() >= UINT16_MAX || (stack > 0 && gpu_.recursive_registers() > kMaxRecursiveRegisters))
    return nullptr;
  grow_local(align_up(local_start + routine.frame_bytes, 16));
  if (vacant_.empty()) {
    vacant_.push_back(static_cast<std::uint32_t>(frames_.size()));
    frames_.emplace_back();
  }
  const std::uint32_t index = vacant_.back();
  frames_[index] = std::make_unique<Frame>(Frame{.routine = &routine,
                                                 .caller = caller,
                                                 .start = (height - 1) << 48 | Position{index} << 32,
                                                 .local_start = local_start,
                                                 .stack_used = static_cast<std::uint32_t>(stack),
                                                 .registers = std::vector<Row>(routine.registers)});
  vacant_.pop_back();
  Frame& frame = *frames_[index];
  frame.banks = {frame.registers.data(), routine.literals.data(), callee.addresses.data()};
  frame.row(kFramePointer).fill(local_start);
  if (caller != nullptr) caller->callees.push_back(&frame);
  if (is_recursive(frame)) gpu_.recursive_registers() += frame.registers.size();
  idle_registers_ += frame.registers.size();
  return &frame;
}

void CallStack::enter(Frame& frame, Lanes lanes) {
  if (frame.inside == 0) idle_registers_ -= frame.registers.size();
  frame.inside |= lanes;
}

void CallStack::leave(Frame& frame, Lanes lanes) {
  frame.inside &= ~lanes;
  if (frame.inside == 0) idle_registers_ += frame.registers.size();
}

void CallStack::drop_idle_frames() {
  for (const auto& frame : frames_) {
    if (!frame) continue;
    if (frame->inside == 0) release(*frame);
    std::erase_if(frame->callees, [](const Frame* callee) { return callee->inside == 0; });
  }
  for (std::uint32_t index = 0; index < frames_.size(); ++index) {
    if (!frames_[index] || frames_[index]->inside != 0) continue;
    frames_[index].reset();
    vacant_.push_back(index);
  }
  idle_registers_ = 0;
}

// From calloc, so that the pages of a large array cost nothing until they are used.
void CallStack::grow_local(std::uint32_t bytes) {
  if (bytes <= local_bytes_) return;
  bytes = std::min(std::max(bytes, align_up(local_bytes_ + local_bytes_ / 4, 16)), kMaxLocalBytes);
  decltype(local_) larger(static_cast<std::byte*>(std::calloc(bytes, kWarpSize)), &std::free);
  if (!larger) throw std::bad_alloc();
  for (unsigned lane = 0; local_bytes_ > 0 && lane < kWarpSize; ++lane)
    std::memcpy(larger.get() + std::size_t{lane} * bytes, local(lane).data(), local_bytes_);
  local_ = std::move(larger);
  local_bytes_ = bytes;
}

}  // namespace verbatim::gpu
