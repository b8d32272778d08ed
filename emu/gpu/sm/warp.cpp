// The interpreter's main loop, with branches, calls and accesses over NVLink.
#include "emu/gpu/sm/warp.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "emu/gpu/context.hpp"
#include "emu/gpu/sm/block.hpp"

namespace verbatim::gpu {
namespace {

// A warp runs in bursts, one for each simulator event, during which its own time (time_) runs ahead of the
// simulator's clock. This bounds a burst. All the numbers in this group of constants are arbitrary, and model
// nothing in hardware.
constexpr std::uint32_t kMaxInstructionsPerEvent = 256;
// Lanes yield by letting the warp's other lanes run first. A loop that polls, which here means that it makes
// a strong load such as a volatile one, yields in each iteration. PTX guarantees that every thread makes
// progress, so every other loop must yield sometimes too.
constexpr std::uint32_t kBackwardBranchesPerYield = 4096;
constexpr ProgramCounter kNoProgramCounter = UINT64_MAX;

// The hostile schedule adds random delays to expose races, and makes some warps slow for the entire run.
// These are the chances of a delay before a warp starts, and between two of its events.
constexpr double kWarpStartStallChance = 0.25;
constexpr double kSlowWarpStallChance = 0.1;
constexpr double kNormalWarpStallChance = 0.01;

}  // namespace

Warp::Warp(Block& block, std::uint32_t index, LaneMask lanes)
    : Timer(block.launch().context().gpu().timer_service()),
      block_(block),
      context_(block.launch().context()),
      index_(index),
      stack_(context_.gpu()),
      live_lanes_(lanes),
      time_(block.start_time() + context_.gpu().hostile_delay(kWarpStartStallChance)) {
  schedule_run();
}

Warp::~Warp() {
  if (peer_transfers_) peer_transfers_->on_progress = nullptr;
}

void Warp::schedule_run() {
  if (!is_running_) fire_no_later_than(std::max(time_, clock_time()));
}

void Warp::on_timer() {
  if (context_.fault()) return;
  const auto report_error = [&](Fault::Kind kind, const char* message) {
    report_fault({.kind = kind, .message = message, .lane = first_lane_of(live_lanes_)});
  };
  try {
    run();
  } catch (const Fault& fault) {
    report_fault(fault);
  } catch (const OutOfMemory& error) {
    report_error(Fault::Kind::kOutOfMemory, error.what());
  } catch (const ptx::Error& error) {
    report_error(Fault::Kind::kUnsupported, error.what());
  } catch (const std::bad_alloc&) {
    report_error(Fault::Kind::kOutOfMemory, "the simulator has no memory left for the kernel's threads");
  }
}

// The registers are allocated at the warp's first event, and not in the constructor. Most warps of a large
// grid are short, so few of them hold registers at any one time.
void Warp::create_kernel_frame() {
  LoadedKernel& kernel = block_.launch().kernel();
  frame_ = stack_.add_frame(/*caller=*/nullptr, kernel.link(kernel.definition), /*stack_limit_bytes=*/0);
  stack_.enter(*frame_, live_lanes_);
  lane_pcs_.fill(frame_->entry_pc);
}

// Runs one event, and schedules the next.
void Warp::run() {
  if (stack_.empty()) create_kernel_frame();
  time_ = clock_time();
  sleeping_lanes_ = filter_lanes(sleeping_lanes_, [&](unsigned lane) { return wake_times_[lane] > time_; });
  instruction_budget_ = kMaxInstructionsPerEvent;
  is_running_ = true;
  if (parked_lanes_ != 0) unpark_expired_groups();
  is_waiting_for_peer_accesses_ = false;

  while (runnable_lanes() != 0) {
    const Group group = select_group();
    pc_ = group.pc;
    frame_ = &stack_.frame_at(pc_);
    if (!run_group(group.lanes, group.next_group_pc)) break;
  }

  is_running_ = false;
  // The callback of peer_transfers_ will schedule the next event.
  if (is_waiting_for_peer_accesses_) return;
  if (runnable_lanes() == 0) {
    fire_no_later_than(std::max(next_wake_time(), time_));
    return;
  }
  // A block has at most 32 warps, so this gives each warp of the launch a number of its own.
  constexpr unsigned kWarpIndexBits = 5;
  const bool is_slow = context_.gpu().is_slow_part(block_.index() << kWarpIndexBits | index_);
  time_ += context_.gpu().hostile_delay(is_slow ? kSlowWarpStallChance : kNormalWarpStallChance);
  schedule_run();
}

// Chooses the lowest program counter among the lanes that have not yielded. All the runnable lanes at that
// instruction join the group, even those that had yielded.
Warp::Group Warp::select_group() {
  const LaneMask runnable = runnable_lanes();
  if (runnable == kAllLanes && is_uniform(lane_pcs_)) {
    yielded_lanes_ = 0;
    return {.lanes = kAllLanes, .pc = lane_pcs_[0], .next_group_pc = kNoProgramCounter};
  }
  const bool have_all_yielded = (runnable & ~yielded_lanes_) == 0;
  if (have_all_yielded) yielded_lanes_ = 0;
  Group group{.lanes = 0, .pc = kNoProgramCounter, .next_group_pc = kNoProgramCounter};
  for_each_lane(runnable & ~yielded_lanes_,
                [&](unsigned lane) { group.pc = std::min(group.pc, lane_pcs_[lane]); });
  for_each_lane(runnable, [&](unsigned lane) {
    const ProgramCounter pc = lane_pcs_[lane];
    if (pc == group.pc) group.lanes |= lane_bit(lane);
    if (pc > group.pc) group.next_group_pc = std::min(group.next_group_pc, pc);
  });
  yielded_lanes_ &= ~group.lanes;
  return group;
}

// Returns the lanes of the group whose guard predicate lets them execute the instruction.
LaneMask Warp::apply_guard(const Instruction& instruction, LaneMask group) const {
  if (instruction.guard == kNoRegister) return group;
  const LaneValues& guard = values(instruction.guard);
  if (group == kAllLanes && is_uniform(guard)) {
    const bool is_true = guard[0] != 0;
    return is_true != instruction.is_guard_negated ? group : 0;
  }
  const LaneMask true_lanes = filter_lanes(group, [&](unsigned lane) { return guard[lane] != 0; });
  return instruction.is_guard_negated ? group & ~true_lanes : true_lanes;
}

// Runs the group from pc_ until an instruction may have redirected its lanes, or until the group catches up
// with the next one. Returns false if the event must end first.
bool Warp::run_group(LaneMask group, ProgramCounter next_group_pc) {
  const std::uint64_t group_size = count_lanes(group);
  Counters& counters = context_.gpu().counters();
  const Instruction* const code = frame_->function->code.data();
  for (; pc_ != next_group_pc; ++pc_) {
    const Instruction& instruction = code[instruction_index_of(pc_)];
    const LaneMask active = apply_guard(instruction, group);
    if (instruction_budget_ == 0) break;
    // The warp has run ahead, and must wait for the simulator's clock to catch up.
    if (instruction.needs_exact_time && active != 0 && time_ > clock_time()) break;
    if (peer_transfers_ && active != 0 && must_wait_for_peer_accesses(instruction)) {
      is_waiting_for_peer_accesses_ = true;
      break;
    }
    --instruction_budget_;
    if (instruction.is_first_step) counters.instructions += group_size;
    if (active == 0) {
      time_ += context_.gpu().profile().arithmetic_time;
      continue;
    }
    time_ += instruction.cost;
    if (instruction.is_first_step && instruction.access.is_ordering()) counters.fences += count_lanes(active);
    if (spin_detector_.is_probing()) spin_detector_.before_instruction(*frame_, instruction, active);
    // By default the lanes continue at the next instruction. A branch or call then overwrites that.
    if (instruction.may_redirect_lanes) set_lane_pcs(group, pc_ + 1);
    instruction.execute(*this, instruction, active);
    if (instruction.may_redirect_lanes) return true;
  }
  set_lane_pcs(group, pc_);
  return pc_ == next_group_pc;
}

void Warp::branch(LaneMask lanes, std::uint32_t target) {
  const ProgramCounter target_pc = frame_->pc_of(target);
  set_lane_pcs(lanes, target_pc);
  if (target_pc > pc_) return;
  // The branch goes backwards, so the lanes are in a loop. If the loop polls, it may be waiting for another
  // lane of this warp.
  const bool has_polled = std::exchange(has_polled_, false);
  if (!has_polled) ++branches_without_poll_;
  if (has_polled || branches_without_poll_ % kBackwardBranchesPerYield == 0) yielded_lanes_ |= lanes;
  // Lanes that are proved to be only waiting are parked: they do not run until a word that they loaded
  // changes.
  const LaneMask spinning = spin_detector_.on_backward_branch(pc_, lanes, has_polled, time_);
  if (spinning != 0) park(spinning);
}

Frame& Warp::call(LaneMask lanes, LinkedFunction& callee) {
  Frame* callee_frame = frame_->find_callee(*callee.decoded);
  if (callee_frame == nullptr) {
    // Adding a frame may free other frames and move local memory, which invalidates the state that the spin
    // detector has saved for comparison.
    spin_detector_.mark_not_spinning(kAllLanes);
    callee_frame = stack_.add_frame(frame_, callee, context_.stack_limit_bytes());
  }
  if (callee_frame == nullptr) {
    throw Fault{.kind = Fault::Kind::kIllegalAddress,
                .message = fmt::format("the call stack overflows its {} bytes. End the recursion sooner, or "
                                       "raise cudaLimitStackSize",
                                       context_.stack_limit_bytes()),
                .lane = first_lane_of(lanes)};
  }
  stack_.enter(*callee_frame, lanes);
  spin_detector_.save_register(*callee_frame, kReturnAddress);
  LaneValues& return_addresses = callee_frame->values(kReturnAddress);
  const std::uint64_t return_address = instruction_index_of(pc_) + 1;
  for_each_lane_vectorized(lanes, [&](unsigned lane) { return_addresses[lane] = return_address; });
  set_lane_pcs(lanes, callee_frame->entry_pc);
  return *callee_frame;
}

void Warp::return_from_call(LaneMask lanes) {
  const std::uint64_t return_address = values(kReturnAddress)[first_lane_of(lanes)];
  set_lane_pcs(lanes, frame_->caller->pc_of(return_address));
  stack_.leave(*frame_, lanes);
}

void Warp::sleep(unsigned lane, Time duration) {
  sleeping_lanes_ |= lane_bit(lane);
  wake_times_[lane] = time_ + duration;
}

void Warp::exit(LaneMask lanes) {
  live_lanes_ &= ~lanes;
  // Collectives and barriers do not wait for threads that have exited, so some may now be complete.
  run_ready_collectives();
  block_.on_threads_exited(*this);
}

std::span<std::byte> Warp::writable_local_memory(unsigned lane) {
  spin_detector_.save_local_memory();
  return stack_.local_memory(lane);
}

void Warp::start_peer_access(const PeerAccess& access) {
  if (!peer_transfers_) {
    peer_transfers_ = std::make_shared<PeerTransfers>();
    peer_transfers_->on_progress = [this] {
      if (!is_waiting_for_peer_accesses_) return;
      is_waiting_for_peer_accesses_ = false;
      schedule_run();
    };
  }
  context_.gpu().peer_links()->start(access, time_, peer_transfers_);
}

// Whether the warp must wait for its accesses to other GPUs over NVLink before it executes `next`. The warp
// always waits for its loads. It waits for its stores when too many are in flight, and before any instruction
// that could tell another thread about them: a fence, a strong access, a barrier or an exit.
bool Warp::must_wait_for_peer_accesses(const Instruction& next) const {
  const bool may_publish_stores = next.access.is_ordering() || next.needs_exact_time;
  const std::uint64_t max_store_bytes =
      may_publish_stores ? 0 : context_.gpu().profile().peer_store_window_bytes;
  return peer_transfers_->pending_load_bytes > 0 || peer_transfers_->pending_store_bytes > max_store_bytes;
}

}  // namespace verbatim::gpu
