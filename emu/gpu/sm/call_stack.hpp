// The registers and local memory of a warp's calls. Lanes that have come by the same chain of functions share
// a frame, whenever and wherever each made its calls, so that they can converge there.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>
#include <vector>

#include "emu/gpu/loader/loader.hpp"

namespace verbatim::gpu {

// A frame and an instruction in it, as one number. Deeper frames are lower.
using Position = std::uint64_t;

struct Frame {
  Row& row(Slot slot) const { return banks[static_cast<std::size_t>(bank_of(slot))][index_in_bank(slot)]; }

  const Routine* routine;
  Frame* caller;
  Position start;             // of its first instruction
  std::uint32_t local_start;  // in each lane's local memory
  std::uint32_t stack_used;   // by the recursive calls that led here
  std::vector<Row> registers;
  std::array<Row*, 3> banks{};
  std::vector<Frame*> callees{};
  Lanes inside = 0;                       // it or its callees
  std::vector<std::uint32_t> saved_in{};  // by register, the spin detector's last probe that saved it
};

class CallStack {
 public:
  explicit CallStack(Gpu& gpu) : gpu_(gpu) {}
  CallStack(const CallStack&) = delete;
  CallStack& operator=(const CallStack&) = delete;
  ~CallStack();

  bool empty() const { return frames_.empty(); }
  Frame& frame_at(Position position) const { return *frames_[position >> 32 & UINT16_MAX]; }
  std::span<std::byte> local() const { return {local_.get(), std::size_t{local_bytes_} * kWarpSize}; }
  std::span<std::byte> local(unsigned lane) const {
    return {local_.get() + std::size_t{lane} * local_bytes_, local_bytes_};
  }

  // Null unless such a call has been made lately.
  static Frame* find(const Frame& caller, const Routine& callee);
  // With no caller it is the kernel's own. Frames that no lane is in may go, and local memory may move. Null
  // if the stack overflows.
  Frame* add(Frame* caller, Program::Linked& callee, std::uint64_t stack_limit);
  void enter(Frame& frame, Lanes lanes);
  void leave(Frame& frame, Lanes lanes);

 private:
  void drop_idle_frames();
  void release(const Frame& frame);
  void grow_local(std::uint32_t bytes);

  Gpu& gpu_;
  std::vector<std::unique_ptr<Frame>> frames_;
  std::vector<std::uint32_t> vacant_;
  std::size_t idle_registers_ = 0;
  std::unique_ptr<std::byte, decltype(&std::free)> local_{nullptr, &std::free};
  std::uint32_t local_bytes_ = 0;  // of each lane
};

}  // namespace verbatim::gpu
