// Thirty-two threads, each with its own program counter. Those at the same one execute together; the lowest
// goes first, which brings divergent lanes back together, and lanes that poll give way to the others.
//
// One event runs the warp to its next strong operation, or to a budget. Weak accesses may therefore take
// effect a little before their time, which no correct program can tell.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "emu/gpu/loader/routine.hpp"
#include "emu/gpu/memory/peer_links.hpp"
#include "emu/gpu/observer.hpp"
#include "emu/gpu/scheduling/alarm.hpp"
#include "emu/gpu/sm/polls.hpp"
#include "emu/gpu/sm/spin_detector.hpp"
#include "emu/memory/address_space.hpp"

namespace verbatim::gpu {

class Block;
class Context;

class Warp final : Alarm {
 public:
  Warp(Block& block, std::uint32_t index, Lanes lanes);
  ~Warp() override;

  Block& block() const { return block_; }
  Context& context() const { return context_; }
  std::uint32_t index() const { return index_; }
  std::uint32_t thread(unsigned lane) const { return index_ * kWarpSize + lane; }
  Lanes alive() const { return alive_; }
  std::vector<StuckThreads> stuck() const;

  // For instructions.
  Frame& frame() const { return *frame_; }
  Row& row(Slot slot) const { return frame_->row(slot); }
  std::span<const std::byte> local(unsigned lane) const { return stack_.local(lane); }
  std::span<std::byte> local_for_write(unsigned lane);
  SpinDetector& spin() { return spin_; }
  Time now() const { return time_; }
  void spend(Time time) { time_ += time; }
  void start_transfer(const PeerAccess& access);
  void note_poll(const Reading& reading) {
    polled_ = true;
    recent_polls_.note(reading, time_);
  }
  void note_release(Lanes lanes, Scope scope) const;
  void jump(unsigned lane, std::uint32_t target) { counters_[lane] = frame_->start | target; }
  void branch(Lanes lanes, std::uint32_t target);
  // Returns the callee's frame.
  Frame& call(Lanes lanes, Program::Linked& callee);
  // The lanes have the same return address.
  void return_from_call(Lanes lanes);
  // Throws a Fault if the address stands for a name that no PTX defines.
  void refuse_if_missing(Address address, unsigned lane) const;
  void sleep(unsigned lane, Time time);
  void converge(Lanes lanes);
  void exit(Lanes lanes);

  // For the block.
  void hold(Lanes lanes) { held_ |= lanes; }
  void release(Lanes lanes, std::uint32_t ayes, std::uint32_t arrived);
  void recheck_shared();

 private:
  // Lanes that spin on unchanged memory.
  struct Parking final : memory::Watcher {
    explicit Parking(Warp& owner) : warp(owner) {}
    void changed() override { warp.unpark(*this); }

    Warp& warp;
    Lanes lanes = 0;
    bool reads_shared = false;
    std::vector<Reading> readings;

    // Of a loop that counts. It must run again once its turns are no longer alike.
    std::optional<LoopCounters> counters;
    Time since{};
    Time period{};
    Time until = kNever;
  };

  Lanes runnable() const { return alive_ & ~(sleeping_ | parked_ | converging_ | held_); }
  const Instruction& instruction_at(Position position) const {
    return stack_.frame_at(position).routine->code[position & UINT32_MAX];
  }
  const Instruction& last_instruction(unsigned lane) const { return instruction_at(counters_[lane] - 1); }
  // In the frame that the lane is in, which need not be the running group's.
  std::uint64_t& register_of(unsigned lane, Slot slot) const {
    return stack_.frame_at(counters_[lane]).row(slot)[lane];
  }
  void run();
  ThreadPlace place(unsigned lane, const Instruction& instruction) const;
  void initialize();
  void ring() override;
  bool run_group(Lanes group, Position until);
  Lanes select(Position& until);
  Lanes enabled(const Instruction& instruction, Lanes group) const;
  bool awaits_link(const Instruction& next) const;
  void resume();
  void resolve_collectives();
  bool holds(const Reading& reading) const;
  void park(Lanes lanes);
  void unpark(Parking& parking);
  void unpark_due();
  Time next_wake() const;

  Block& block_;
  Context& context_;
  std::uint32_t index_;
  CallStack stack_;
  Frame* frame_ = nullptr;  // of the running group
  SpinDetector spin_{stack_};
  std::array<Position, kWarpSize> counters_{};
  std::array<Time, kWarpSize> wake_at_{};
  std::vector<std::unique_ptr<Parking>> parkings_;

  std::shared_ptr<Transfers> transfers_;
  bool link_wait_ = false;
  RecentPolls recent_polls_;

  Lanes alive_;
  Lanes sleeping_ = 0;
  Lanes parked_ = 0;
  Lanes converging_ = 0;  // at a warp-wide operation
  Lanes held_ = 0;        // at a barrier
  Lanes yielded_ = 0;     // runnable, but behind the others
  Position pc_ = 0;       // of the instruction being executed
  std::uint32_t budget_ = 0;
  std::uint32_t turns_ = 0;
  bool polled_ = false;
  bool running_ = false;
  Time time_{};  // up to which the warp has run
};

}  // namespace verbatim::gpu
