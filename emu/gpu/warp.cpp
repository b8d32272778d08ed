#include "emu/gpu/warp.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "emu/gpu/block.hpp"
#include "emu/gpu/context.hpp"

namespace verbatim::gpu {
namespace {

constexpr std::uint32_t kInstructionsPerEvent = 256;
// Even a loop that polls nothing gives way after so many turns, since PTX promises every thread progress.
constexpr std::uint32_t kTurnsBeforeYield = 4096;

unsigned first_of(Lanes lanes) { return static_cast<unsigned>(std::countr_zero(lanes)); }

// Without an early way out, so that it takes several lanes at once.
template <class T>
bool all_same(const std::array<T, kWarpSize>& values) {
  T differences = 0;
  for (const T value : values) differences |= value ^ values[0];
  return differences == 0;
}

std::uint64_t coordinate(std::uint64_t index, const Dimensions& size, unsigned axis) {
  for (unsigned lower = 0; lower < axis; ++lower) index /= size.at(lower);
  return index % size.at(axis);
}

std::uint64_t special_value(const Warp& warp, const SpecialRegister& special, unsigned lane) {
  const Shape& shape = warp.block().launch().shape();
  const Lanes own = 1U << lane;
  switch (special.what) {
    case Special::kThread: return coordinate(warp.thread(lane), shape.block, special.axis);
    case Special::kBlockSize: return shape.block.at(special.axis);
    case Special::kBlock: return coordinate(warp.block().index(), shape.grid, special.axis);
    case Special::kGridSize: return shape.grid.at(special.axis);
    case Special::kLane: return lane;
    case Special::kWarp: return warp.index();
    case Special::kMultiprocessor: return warp.block().multiprocessor();
    case Special::kLanesEqual: return own;
    case Special::kLanesBelow: return own - 1;
    case Special::kLanesUpTo: return own | (own - 1);
    case Special::kLanesAbove: return ~(own | (own - 1));
    case Special::kLanesFrom: return ~(own - 1);
    case Special::kDynamicSharedSize: return shape.dynamic_shared;
    case Special::kGridWorkspaceHigh: return warp.block().launch().grid_workspace() >> 32;
    case Special::kGridWorkspaceLow: return warp.block().launch().grid_workspace() & UINT32_MAX;
  }
  return 0;
}

}  // namespace

Warp::Warp(Block& block, std::uint32_t index, Lanes lanes)
    : Alarm(block.launch().context().gpu().clock()),
      block_(block),
      context_(block.launch().context()),
      program_(block.launch().program()),
      index_(index),
      alive_(lanes),
      time_(block.start() + context_.gpu().stall(0.25)) {
  counters_.fill(program_.entry);
  resume();
}

Warp::~Warp() {
  if (transfers_) transfers_->progress = nullptr;
}

void Warp::start_transfer(const PeerAccess& access) {
  if (!transfers_) {
    transfers_ = std::make_shared<Transfers>();
    transfers_->progress = [this] {
      if (std::exchange(link_wait_, false)) resume();
    };
  }
  context_.gpu().peer_links()->start(access, time_, transfers_);
}

// A load holds the warp up. Stores do so when too many are under way, and before anything by which another
// thread could learn of them: a fence, a strong access, a barrier or the warp's end.
bool Warp::awaits_link(const Instruction& next) const {
  const bool tells = next.orders || next.visible;
  return transfers_->loading > 0 ||
         transfers_->storing > (tells ? 0 : context_.gpu().profile().peer_store_window);
}

// At the first event, not before: most warps of a large grid are short, and few exist at a time this way.
void Warp::initialize() {
  registers_.resize(program_.slots);
  local_.resize(std::size_t{program_.local_bytes} * kWarpSize);
  for (const auto& [slot, value] : program_.constants) registers_[slot].fill(value);
  for (const SpecialRegister& special : program_.specials) {
    for_each_lane(
        alive_, [&](unsigned lane) { registers_[special.slot][lane] = special_value(*this, special, lane); });
  }
}

std::span<const std::byte> Warp::local(unsigned lane) const {
  return std::span(local_).subspan(std::size_t{lane} * program_.local_bytes, program_.local_bytes);
}

std::span<std::byte> Warp::local_for_write(unsigned lane) {
  spin_.save_local();
  return std::span(local_).subspan(std::size_t{lane} * program_.local_bytes, program_.local_bytes);
}

void Warp::resume() {
  if (!running_) ring_by(std::max(time_, clock_time()));
}

void Warp::ring() {
  if (context_.fault()) return;
  if (registers_.empty()) initialize();
  time_ = clock_time();
  for_each_lane(sleeping_,
                [&](unsigned lane) { sleeping_ &= wake_at_[lane] <= time_ ? ~(1U << lane) : ~0U; });
  budget_ = kInstructionsPerEvent;
  running_ = true;
  link_wait_ = false;
  try {
    for (std::uint32_t until = 0; runnable() != 0;) {
      const Lanes group = select(until);
      if (!run_group(group, until)) break;
    }
  } catch (const Fault& fault) {
    return context_.fail(place(fault.lane, program_.code[pc_]), fault);
  }
  running_ = false;
  if (link_wait_) return;
  if (runnable() != 0) {
    time_ += context_.gpu().stall(context_.gpu().is_slow(block_.index() << 5 | index_) ? 0.1 : 0.01);
    return resume();
  }
  Time earliest = kNever;
  for_each_lane(sleeping_, [&](unsigned lane) { earliest = std::min(earliest, wake_at_[lane]); });
  ring_by(std::max(earliest, time_));
}

// Sets `pc_` to the group's, and `until` to where it would meet the next one.
Lanes Warp::select(std::uint32_t& until) {
  const Lanes ready = runnable();
  if ((ready & ~yielded_) == 0) yielded_ = 0;
  pc_ = until = UINT32_MAX;
  if (ready == kAllLanes && all_same(counters_)) {
    pc_ = counters_[0];
    yielded_ = 0;
    return ready;
  }
  for_each_lane(ready & ~yielded_, [&](unsigned lane) { pc_ = std::min(pc_, counters_[lane]); });
  Lanes group = 0;
  for_each_lane(ready, [&](unsigned lane) {
    group |= counters_[lane] == pc_ ? 1U << lane : 0;
    if (counters_[lane] > pc_) until = std::min(until, counters_[lane]);
  });
  yielded_ &= ~group;
  return group;
}

Lanes Warp::enabled(const Instruction& instruction, Lanes group) const {
  if (instruction.guard == Instruction::kDiscard) return group;
  const Row& guard = registers_[instruction.guard];
  if (group == kAllLanes && all_same(guard)) return (guard[0] != 0) != instruction.guard_negated ? group : 0;
  Lanes set = 0;
  for_each_lane(group, [&](unsigned lane) { set |= static_cast<Lanes>(guard[lane] != 0) << lane; });
  return instruction.guard_negated ? group & ~set : set;
}

// False if the event must end here.
bool Warp::run_group(Lanes group, std::uint32_t until) {
  const auto continue_at = [&](std::uint32_t next) {
    for_lanes_at_once(group, [&](unsigned lane) { counters_[lane] = next; });
  };
  const auto threads = static_cast<std::uint64_t>(std::popcount(group));
  Counters& executed = context_.gpu().counters();
  for (; pc_ != until; ++pc_) {
    const Instruction& instruction = program_.code[pc_];
    const Lanes lanes = enabled(instruction, group);
    if (budget_ == 0 || (instruction.visible && lanes != 0 && time_ > clock_time())) break;
    if (transfers_ && lanes != 0 && awaits_link(instruction)) {
      link_wait_ = true;
      break;
    }
    --budget_;
    executed.instructions += instruction.counted ? threads : 0;
    time_ += lanes != 0 ? instruction.cost : context_.gpu().profile().arithmetic;
    if (lanes == 0) continue;
    if (instruction.orders) executed.fences += static_cast<std::uint64_t>(std::popcount(lanes));
    if (spin_.probing()) {
      for (const Slot slot : instruction.out) spin_.save(slot);
    }
    if (instruction.steers) continue_at(pc_ + 1);
    instruction.execute(*this, instruction, lanes);
    if (instruction.steers) return true;
  }
  continue_at(pc_);
  return pc_ == until;
}

void Warp::branch(Lanes lanes, std::uint32_t target) {
  for_lanes_at_once(lanes, [&](unsigned lane) { counters_[lane] = target; });
  if (target > pc_) return;
  const bool polled = std::exchange(polled_, false);
  if (polled || ++turns_ % kTurnsBeforeYield == 0) yielded_ |= lanes;
  if (const Lanes spinning = spin_.turn(pc_, lanes, polled); spinning != 0) park(spinning);
}

void Warp::note_release(Lanes lanes, Scope scope) const {
  if (context_.space().observed()) context_.gpu().observer()->released(*this, lanes, scope);
}

void Warp::sleep(unsigned lane, Time time) {
  sleeping_ |= 1U << lane;
  wake_at_[lane] = time_ + time;
}

void Warp::exit(Lanes lanes) {
  alive_ &= ~lanes;
  resolve_collectives();
  block_.threads_exited(*this);
}

void Warp::converge(Lanes lanes) {
  converging_ |= lanes;
  resolve_collectives();
}

// Lanes meet when all that their mask names have come with the same mask, though not to the same instruction.
void Warp::resolve_collectives() {
  const auto members_of = [&](unsigned lane) {
    return (static_cast<Lanes>(row(last_instruction(lane).in[3])[lane]) | 1U << lane) & alive_;
  };
  for (Lanes unchecked = converging_; unchecked != 0;) {
    const Lanes members = members_of(first_of(unchecked));
    unchecked &= unchecked - 1;
    bool met = (members & ~converging_) == 0;
    for_each_lane(met ? members : 0, [&](unsigned lane) { met = met && members_of(lane) == members; });
    if (!met) continue;
    Contributions in{};
    for_each_lane(members, [&](unsigned lane) {
      for (std::size_t at = 0; at < in.size(); ++at) in[at][lane] = row(last_instruction(lane).in[at])[lane];
    });
    for_each_lane(members, [&](unsigned lane) {
      const Instruction& instruction = last_instruction(lane);
      const Share share = instruction.collective(in, lane, members);
      row(instruction.out[0])[lane] = share.value;
      row(instruction.out[1])[lane] = share.predicate ? 1 : 0;
    });
    spin_.join(members);
    converging_ &= ~members;
    unchecked &= ~members;
  }
}

void Warp::release(Lanes lanes, std::uint32_t ayes, std::uint32_t arrived) {
  for_each_lane(lanes, [&](unsigned lane) {
    const Instruction& barrier = last_instruction(lane);
    if (barrier.combine != nullptr) row(barrier.out[0])[lane] = barrier.combine(ayes, arrived, 0);
  });
  held_ &= ~lanes;
  resume();
}

bool Warp::holds(const Reading& reading) const {
  std::uint64_t value = 0;
  if (window_of(reading.address) == Window::kShared) {
    std::memcpy(&value, &block_.shared()[reading.address & UINT32_MAX], reading.size);
  } else if (!context_.space().read(reading.address,
                                    std::as_writable_bytes(std::span(&value, 1)).first(reading.size))) {
    return false;
  }
  return value == reading.value;
}

void Warp::park(Lanes lanes) {
  const auto unused = std::ranges::find(parkings_, Lanes{0}, &Parking::lanes);
  Parking& parking =
      unused != parkings_.end() ? **unused : *parkings_.emplace_back(std::make_unique<Parking>(*this));
  parking.readings.clear();
  for (const Reading& reading : spin_.readings()) {
    if ((reading.lanes & lanes) == 0) continue;
    if (!holds(reading)) return;
    parking.readings.push_back(reading);
  }
  parking.lanes = lanes;
  parking.reads_shared = false;
  parked_ |= lanes;
  for (const Reading& reading : parking.readings) {
    if (window_of(reading.address) == Window::kShared) {
      parking.reads_shared = true;
    } else {
      parking.watch(context_.space(), reading.address, reading.size, reading.value);
    }
  }
  if (parking.reads_shared) block_.count_shared_watchers(1);
}

void Warp::unpark(Parking& parking) {
  parking.cancel();
  if (parking.reads_shared) block_.count_shared_watchers(-1);
  parked_ &= ~std::exchange(parking.lanes, 0);
  resume();
}

void Warp::recheck_shared() {
  for (const auto& parking : parkings_) {
    if (parking->lanes == 0 || !parking->reads_shared) continue;
    if (!std::ranges::all_of(parking->readings, [&](const Reading& reading) { return holds(reading); }))
      unpark(*parking);
  }
}

ThreadPlace Warp::place(unsigned lane, const Instruction& instruction) const {
  return {context_.gpu().id(), context_.space().owner(), program_.name, block_.index(),
          thread(lane),        source_of(instruction)};
}

std::vector<StuckThreads> Warp::stuck() const {
  std::vector<StuckThreads> groups;
  const auto count = [](Lanes lanes) { return static_cast<std::uint32_t>(std::popcount(lanes)); };
  const auto add = [&](Lanes lanes, const Instruction& otherwise, const std::vector<Reading>& readings) {
    const Instruction& where = readings.empty() ? otherwise : *readings.front().instruction;
    groups.push_back({place(first_of(lanes), where),
                      count(lanes),
                      (lanes & (held_ | converging_)) != 0,
                      {},
                      &context_.space()});
    for (const Reading& reading : readings)
      groups.back().words.push_back(describe_poll(program_, registers_, reading));
  };
  for (const auto& parking : parkings_) {
    if (parking->lanes != 0)
      add(parking->lanes, program_.code[counters_[first_of(parking->lanes)]], parking->readings);
  }
  // A loop with a counter or a clock is never parked, and is met only when a run is stopped.
  if (const Lanes busy = runnable() | sleeping_; busy != 0)
    add(busy, program_.code[counters_[first_of(busy)]], recent_polls_.repeated(time_));
  if (const Lanes waiting = held_ | converging_; waiting != 0)
    add(waiting, last_instruction(first_of(waiting)), {});
  return groups;
}

}  // namespace verbatim::gpu
