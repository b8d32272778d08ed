// The interpreter of one warp. Each of the 32 lanes has its own program counter. The lanes that are at the
// same instruction form a group, and execute together. The group with the lowest program counter runs first,
// which makes divergent lanes reconverge. Lanes that poll memory in a loop let the other lanes run first,
// which is called yielding. Once SpinDetector proves that they are only waiting, they are parked: they do not
// run until the memory changes.
//
// One simulator event runs a warp up to its next instruction that needs an exact time, such as a strong
// access (a volatile or atomic one, or one with a memory order), or for a fixed number of instructions. The
// warp's own time runs ahead of the simulator's clock during the event. Plain accesses, which PTX calls weak,
// may therefore take effect slightly early, which a correct program cannot detect.
//
// The methods are in four files: warp.cpp (execution), warp_synchronization.cpp (collectives and barriers),
// warp_parking.cpp (lanes that spin) and warp_reports.cpp (locations for faults and hangs).
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "emu/gpu/isa/instruction.hpp"
#include "emu/gpu/memory/peer_links.hpp"
#include "emu/gpu/observer.hpp"
#include "emu/gpu/scheduling/timer.hpp"
#include "emu/gpu/sm/polls.hpp"
#include "emu/gpu/sm/spin_detector.hpp"
#include "emu/memory/address_space.hpp"

namespace verbatim::gpu {

class Block;
class Context;

class Warp final : Timer {
 public:
  // `index` is the warp's position in its block, and `lanes` are the lanes that have a thread.
  Warp(Block& block, std::uint32_t index, LaneMask lanes);
  ~Warp() override;

  Block& block() const { return block_; }
  Context& context() const { return context_; }
  std::uint32_t index() const { return index_; }
  // The linear index of the lane's thread in its block.
  std::uint32_t thread_index(unsigned lane) const { return index_ * kWarpSize + lane; }
  LaneMask live_lanes() const { return live_lanes_; }
  std::vector<StuckThreads> stuck_threads() const;

  // Instructions use these methods to reach their operands, which are in the frame of the running group.
  Frame& frame() const { return *frame_; }
  LaneValues& values(Slot slot) const { return frame_->values(slot); }
  std::span<const std::byte> local_memory(unsigned lane) const { return stack_.local_memory(lane); }
  std::span<std::byte> writable_local_memory(unsigned lane);

  // Instructions use these methods to account for simulated time and for memory accesses. now() is the warp's
  // own time, and a peer access is one to another GPU over NVLink.
  Time now() const { return time_; }
  void add_delay(Time delay) { time_ += delay; }
  SpinDetector& spin_detector() { return spin_detector_; }
  void start_peer_access(const PeerAccess& access);
  void record_strong_load(const LoadedWord& word) {
    has_polled_ = true;
    recent_polls_.record(word, time_);
  }
  // Tells the observer that the lanes have executed a release fence or a barrier.
  void report_release(LaneMask lanes, Scope scope) const;
  // Throws a Fault if the address is the placeholder of a name that no PTX defines.
  void throw_if_undefined_symbol(Address address, unsigned lane) const;

  // Only an instruction that has may_redirect_lanes set may use these methods.
  void branch(LaneMask lanes, std::uint32_t target);
  // Unlike branch(), this does not look for a loop that spins.
  void jump(unsigned lane, std::uint32_t target) { lane_pcs_[lane] = frame_->pc_of(target); }
  // Returns the callee's frame.
  Frame& call(LaneMask lanes, LinkedFunction& callee);
  // All the lanes must have the same return address.
  void return_from_call(LaneMask lanes);
  void sleep(unsigned lane, Time duration);
  void exit(LaneMask lanes);
  // Blocks the lanes until all the lanes in their member mask have reached a warp collective.
  void wait_at_collective(LaneMask lanes);
  // Blocks the lanes until the block calls release_from_barrier().
  void wait_at_barrier(LaneMask lanes) { lanes_at_barrier_ |= lanes; }

  // The warp's block calls these methods.
  void release_from_barrier(LaneMask lanes, std::uint32_t true_count, std::uint32_t arrived_count);
  void unpark_if_shared_memory_changed();

 private:
  // Lanes that were spinning, and do not run until one of the words that they loaded changes.
  struct ParkedGroup final : memory::Watcher {
    explicit ParkedGroup(Warp& owner) : warp(owner) {}
    void changed() override { warp.unpark(*this); }
    bool is_in_use() const { return lanes != 0; }

    Warp& warp;
    LaneMask lanes = 0;
    bool watches_shared_memory = false;  // At least one of `words` is in the block's shared memory.
    std::vector<LoadedWord> words;

    // Set if the loop counts its iterations. Those that would have run while the lanes are parked are
    // skipped, and added to the counters afterwards. The lanes must run again at `deadline`, when no more can
    // be skipped.
    std::optional<LoopCounters> loop_counters;
    Time park_time{};
    Time iteration_time{};
    Time deadline = kNever;
  };

  // The lanes that run next.
  struct Group {
    LaneMask lanes;
    ProgramCounter pc;
    ProgramCounter next_group_pc;  // Where these lanes would catch up with other runnable lanes.
  };

  LaneMask runnable_lanes() const {
    return live_lanes_ & ~(sleeping_lanes_ | parked_lanes_ | lanes_at_collective_ | lanes_at_barrier_);
  }
  const Instruction& instruction_at(ProgramCounter pc) const {
    return stack_.frame_at(pc).function->code[instruction_index_of(pc)];
  }
  // The barrier or collective at which a lane waits. The lane's program counter is already past it.
  const Instruction& blocking_instruction(unsigned lane) const { return instruction_at(lane_pcs_[lane] - 1); }
  // Uses the lane's own frame, which need not be the frame of the running group.
  std::uint64_t& lane_register(unsigned lane, Slot slot) const {
    return stack_.frame_at(lane_pcs_[lane]).values(slot)[lane];
  }
  void set_lane_pcs(LaneMask lanes, ProgramCounter pc) {
    for_each_lane_vectorized(lanes, [&](unsigned lane) { lane_pcs_[lane] = pc; });
  }

  // In warp.cpp.
  void on_timer() override;
  void schedule_run();
  void create_kernel_frame();
  void run();
  Group select_group();
  bool run_group(LaneMask group, ProgramCounter next_group_pc);
  LaneMask apply_guard(const Instruction& instruction, LaneMask group) const;
  bool must_wait_for_peer_accesses(const Instruction& next) const;

  // In warp_synchronization.cpp.
  LaneMask collective_members_of(unsigned lane) const;
  void run_ready_collectives();
  void run_collective(LaneMask members);

  // In warp_parking.cpp.
  bool is_unchanged(const LoadedWord& word) const;
  ParkedGroup& find_or_add_unused_parked_group();
  void park(LaneMask lanes);
  void unpark(ParkedGroup& parked);
  void unpark_expired_groups();
  Time next_wake_time() const;

  // In warp_reports.cpp.
  void report_fault(const Fault& fault);
  ThreadLocation location_of(unsigned lane, const Instruction& instruction) const;
  const Frame* find_frame_of_load(const LoadedWord& word) const;
  StuckThreads describe_stuck_lanes(LaneMask lanes, const Instruction& current,
                                    const std::vector<LoadedWord>& polled_words) const;

  Block& block_;
  Context& context_;
  std::uint32_t index_;
  CallStack stack_;
  Frame* frame_ = nullptr;  // The frame of the running group.
  SpinDetector spin_detector_{stack_};
  // While a group runs, pc_ is its program counter, and its entries here are out of date.
  std::array<ProgramCounter, kWarpSize> lane_pcs_{};
  std::array<Time, kWarpSize> wake_times_{};  // For the sleeping lanes.
  std::vector<std::unique_ptr<ParkedGroup>> parked_groups_;

  std::shared_ptr<PeerTransfers> peer_transfers_;  // Null until the first access over NVLink.
  // The next instruction cannot run until earlier accesses over NVLink have made progress.
  bool is_waiting_for_peer_accesses_ = false;
  RecentPolls recent_polls_;

  LaneMask live_lanes_;  // The lanes whose threads have not exited.
  LaneMask sleeping_lanes_ = 0;
  LaneMask parked_lanes_ = 0;
  LaneMask lanes_at_collective_ = 0;
  LaneMask lanes_at_barrier_ = 0;
  LaneMask yielded_lanes_ = 0;  // These lanes are runnable, but all other runnable lanes go first.
  ProgramCounter pc_ = 0;
  std::uint32_t instruction_budget_ = 0;  // How many more instructions the current event may run.
  std::uint32_t branches_without_poll_ = 0;
  bool has_polled_ = false;  // The warp has made a strong load since its last backward branch.
  bool is_running_ = false;  // The simulator is in the middle of this warp's event.
  Time time_{};              // The simulated time up to which the warp has run.
};

}  // namespace verbatim::gpu
