#include "emu/gpu/sm/warp.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "emu/gpu/context.hpp"
#include "emu/gpu/sm/block.hpp"

namespace verbatim::gpu {
namespace {

constexpr std::uint32_t kInstructionsPerEvent = 256;
// Even a loop that polls nothing gives way after so many turns, since PTX promises every thread progress.
constexpr std::uint32_t kTurnsBeforeYield = 4096;

}  // namespace

Warp::Warp(Block& block, std::uint32_t index, Lanes lanes)
    : Alarm(block.launch().context().gpu().clock()),
      block_(block),
      context_(block.launch().context()),
      index_(index),
      stack_(context_.gpu()),
      alive_(lanes),
      time_(block.start() + context_.gpu().stall(0.25)) {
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
  const bool tells = next.access.orders() || next.visible;
  return transfers_->loading > 0 ||
         transfers_->storing > (tells ? 0 : context_.gpu().profile().peer_store_window);
}

// At the first event, not before: most warps of a large grid are short, and few exist at a time this way.
void Warp::initialize() {
  Program& program = block_.launch().program();
  frame_ = stack_.add(nullptr, program.link(program.definition), 0);
  stack_.enter(*frame_, alive_);
  counters_.fill(frame_->start);
}

std::span<std::byte> Warp::local_for_write(unsigned lane) {
  spin_.save_local();
  return stack_.local(lane);
}

Frame& Warp::call(Lanes lanes, Program::Linked& callee) {
  Frame* frame = CallStack::find(*frame_, *callee.routine);
  if (frame == nullptr) {
    spin_.disturb(kAllLanes);
    frame = stack_.add(frame_, callee, context_.stack_limit());
  }
  if (frame == nullptr) {
    throw Fault{
        Fault::Kind::kIllegalAddress,
        fmt::format(
            "the call stack overflows its {} bytes. End the recursion sooner, or raise cudaLimitStackSize",
            context_.stack_limit()),
        first_of(lanes)};
  }
  stack_.enter(*frame, lanes);
  spin_.save(*frame, kReturnAddress);
  for_lanes_at_once(lanes, [&](unsigned lane) {
    frame->row(kReturnAddress)[lane] = (pc_ & UINT32_MAX) + 1;
    counters_[lane] = frame->start;
  });
  return *frame;
}

void Warp::return_from_call(Lanes lanes) {
  const Position next = frame_->caller->start | row(kReturnAddress)[first_of(lanes)];
  for_lanes_at_once(lanes, [&](unsigned lane) { counters_[lane] = next; });
  stack_.leave(*frame_, lanes);
}

void Warp::refuse_if_missing(Address address, unsigned lane) const {
  const std::string_view name = block_.launch().program().loader().missing_name_at(address);
  if (name.empty()) return;
  throw Fault{
      Fault::Kind::kUnsupported,
      fmt::format("{} is in none of the PTX files. Build the library that has it with `verbatim build`, or "
                  "keep it off the path under test",
                  ptx::demangle(name)),
      lane};
}

void Warp::resume() {
  if (!running_) ring_by(std::max(time_, clock_time()));
}

void Warp::ring() {
  if (context_.fault()) return;
  const auto fail = [&](const Fault& fault) {
    context_.fail(stack_.empty() || frame_ == nullptr ? ThreadPlace{context_.gpu().id(),
                                                                    context_.space().owner(),
                                                                    block_.launch().program().name,
                                                                    0,
                                                                    0,
                                                                    {}}
                                                      : place(fault.lane, instruction_at(pc_)),
                  fault);
  };
  try {
    run();
  } catch (const Fault& fault) {
    fail(fault);
  } catch (const OutOfMemory& error) {
    fail({Fault::Kind::kOutOfMemory, error.what(), first_of(alive_)});
  } catch (const ptx::Error& error) {
    fail({Fault::Kind::kUnsupported, error.what(), first_of(alive_)});
  } catch (const std::bad_alloc&) {
    fail({Fault::Kind::kOutOfMemory, "there is no memory left for its threads", first_of(alive_)});
  }
}

void Warp::run() {
  if (stack_.empty()) initialize();
  time_ = clock_time();
  for_each_lane(sleeping_,
                [&](unsigned lane) { sleeping_ &= wake_at_[lane] <= time_ ? ~(1U << lane) : ~0U; });
  budget_ = kInstructionsPerEvent;
  running_ = true;
  if (parked_ != 0) unpark_due();
  link_wait_ = false;
  for (Position until = 0; runnable() != 0;) {
    const Lanes group = select(until);
    frame_ = &stack_.frame_at(pc_);
    if (!run_group(group, until)) break;
  }
  running_ = false;
  if (link_wait_) return;
  if (runnable() != 0) {
    time_ += context_.gpu().stall(context_.gpu().is_slow(block_.index() << 5 | index_) ? 0.1 : 0.01);
    return resume();
  }
  ring_by(std::max(next_wake(), time_));
}

// Sets `pc_` to the group's, and `until` to where it would meet the next one.
Lanes Warp::select(Position& until) {
  const Lanes ready = runnable();
  if ((ready & ~yielded_) == 0) yielded_ = 0;
  pc_ = until = UINT64_MAX;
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
  const Row& guard = row(instruction.guard);
  if (group == kAllLanes && all_same(guard)) return (guard[0] != 0) != instruction.guard_negated ? group : 0;
  Lanes set = 0;
  for_each_lane(group, [&](unsigned lane) { set |= static_cast<Lanes>(guard[lane] != 0) << lane; });
  return instruction.guard_negated ? group & ~set : set;
}

// False if the event must end here.
bool Warp::run_group(Lanes group, Position until) {
  const auto continue_at = [&](Position next) {
    for_lanes_at_once(group, [&](unsigned lane) { counters_[lane] = next; });
  };
  const auto threads = static_cast<std::uint64_t>(std::popcount(group));
  Counters& executed = context_.gpu().counters();
  const Instruction* const code = frame_->routine->code.data();
  for (; pc_ != until; ++pc_) {
    const Instruction& instruction = code[pc_ & UINT32_MAX];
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
    if (instruction.counted && instruction.access.orders())
      executed.fences += static_cast<std::uint64_t>(std::popcount(lanes));
    if (spin_.probing()) spin_.note(*frame_, instruction, lanes);
    if (instruction.steers) continue_at(pc_ + 1);
    instruction.execute(*this, instruction, lanes);
    if (instruction.steers) return true;
  }
  continue_at(pc_);
  return pc_ == until;
}

void Warp::branch(Lanes lanes, std::uint32_t target) {
  const Position next = frame_->start | target;
  for_lanes_at_once(lanes, [&](unsigned lane) { counters_[lane] = next; });
  if (next > pc_) return;
  const bool polled = std::exchange(polled_, false);
  if (polled || ++turns_ % kTurnsBeforeYield == 0) yielded_ |= lanes;
  if (const Lanes spinning = spin_.turn(pc_, lanes, polled, time_); spinning != 0) park(spinning);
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
    return (static_cast<Lanes>(register_of(lane, last_instruction(lane).in[3])) | 1U << lane) & alive_;
  };
  for (Lanes unchecked = converging_; unchecked != 0;) {
    const Lanes members = members_of(first_of(unchecked));
    unchecked &= unchecked - 1;
    bool met = (members & ~converging_) == 0;
    for_each_lane(met ? members : 0, [&](unsigned lane) { met = met && members_of(lane) == members; });
    if (!met) continue;
    Contributions in{};
    for_each_lane(members, [&](unsigned lane) {
      for (std::size_t at = 0; at < in.size(); ++at)
        in[at][lane] = register_of(lane, last_instruction(lane).in[at]);
    });
    for_each_lane(members, [&](unsigned lane) {
      const Instruction& instruction = last_instruction(lane);
      const Share share = instruction.collective(in, lane, members);
      register_of(lane, instruction.out[0]) = share.value;
      register_of(lane, instruction.out[1]) = share.predicate ? 1 : 0;
    });
    spin_.join(members);
    converging_ &= ~members;
    unchecked &= ~members;
  }
}

void Warp::release(Lanes lanes, std::uint32_t ayes, std::uint32_t arrived) {
  for_each_lane(lanes, [&](unsigned lane) {
    const Instruction& barrier = last_instruction(lane);
    if (barrier.combine != nullptr) register_of(lane, barrier.out[0]) = barrier.combine(ayes, arrived, 0);
  });
  held_ &= ~lanes;
  resume();
}

}  // namespace verbatim::gpu
