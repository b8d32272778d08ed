// Runs a plan on gdaki's non-blocking steps. A kernel, a host thread and a `model` rank all run this code;
// they differ in their platform, in how they wait, and in how they work on memory.
#pragma once

#include <cstdint>

#include "workloads/channel.hpp"
#include "workloads/plan.hpp"

namespace verbatim::workloads {

// A plan, bound to a rank's queues and memory. The executor changes all of it.
struct Binding {
  Step* steps;
  Lane* lanes;
  std::uint32_t lane_count;
  Channel* channels;  // by end
  gdaki::LocalAddress memory;
  Outcomes outcomes;
};

struct Progress {
  static constexpr std::uint64_t kNoAlarm = UINT64_MAX;

  bool done = true;
  bool polls = false;                 // a lane waits for the NIC or a peer to write something
  std::uint64_t alarm_ns = kNoAlarm;  // a lane sleeps until then
  Lane* work = nullptr;               // its next step is the caller's, who then calls `resume`
};

class Executor {
 public:
  // Times count from `epoch_ns`.
  GDAKI_INLINE Executor(const Binding& plan, std::uint64_t epoch_ns) : plan_(plan), epoch_ns_(epoch_ns) {}

  // A flow that fails does not stop the others: its error is in its CQ.
  template <class Platform>
  GDAKI_INLINE Progress advance(Platform& platform) {
    while (true) {
      Progress progress;
      bool again = false;  // an earlier lane may await one that has moved
      for (Lane* lane = plan_.lanes; lane != plan_.lanes + plan_.lane_count; ++lane) {
        for (; lane->next != lane->end && !lane->working && take(platform, *lane, progress); ++lane->next)
          again = again || !progress.done;
        progress.done = progress.done && lane->next == lane->end;
        if (progress.work != nullptr) return progress;
      }
      if (!again) return progress;
    }
  }

  template <class Platform>
  GDAKI_INLINE void resume(Platform& platform, Lane& lane) {
    const Step& step = plan_.steps[lane.next++];
    lane.working = false;
    if (step.kind >= Kind::kPut && step.kind <= Kind::kSignal)
      outcome(plan_.channels[step.index]).ended_ns = elapsed(platform);
  }

  template <class Platform>
  GDAKI_INLINE std::uint64_t elapsed(Platform& platform) const {
    return platform.now_ns() - epoch_ns_;
  }

 private:
  using Kind = Step::Kind;
  // So many arrivals and departures are watched at a time.
  static constexpr std::uint32_t kWindow = 64;
  // Datagrams to a doorbell.
  static constexpr std::uint32_t kBatch = 16;

  GDAKI_INLINE FlowOutcome& outcome(const Channel& channel) const {
    return plan_.outcomes.flows[channel.flow];
  }

  GDAKI_INLINE static bool hand_over(Lane& lane, Progress& progress) {
    lane.working = true;
    progress.work = &lane;
    return false;
  }

  template <class Platform>
  GDAKI_INLINE bool has_come(Platform& platform, std::uint64_t time_ns, Progress& progress) const {
    if (elapsed(platform) >= time_ns) return true;
    if (time_ns < progress.alarm_ns) progress.alarm_ns = time_ns;
    return false;
  }

  // Whether the lane's next step is done.
  template <class Platform>
  GDAKI_INLINE bool take(Platform& platform, Lane& lane, Progress& progress) {
    const Step& step = plan_.steps[lane.next];
    switch (step.kind) {
      case Kind::kDelay: return has_come(platform, lane.origin_ns + step.amount, progress);
      case Kind::kRebase: lane.origin_ns = elapsed(platform); return true;
      case Kind::kCompute:
        if (lane.ready_ns == 0) lane.ready_ns = elapsed(platform) + step.amount;
        if (!has_come(platform, lane.ready_ns, progress)) return false;
        lane.ready_ns = 0;
        return true;
      case Kind::kAwait: return plan_.lanes[step.index].next - plan_.lanes[step.index].first >= step.amount;
      case Kind::kBegin: plan_.outcomes.parts[step.index].began_ns = elapsed(platform); return true;
      case Kind::kEnd:
        plan_.outcomes.parts[step.index].ended_ns = elapsed(platform);
        return plan_.outcomes.parts[step.index].ended = true;
      case Kind::kAdd:
      case Kind::kCopy:
      case Kind::kFill:
      case Kind::kCheck: return hand_over(lane, progress);
      default: break;
    }
    if (communicate(platform, lane, progress)) return true;
    progress.polls = true;
    return false;
  }

  template <class Platform>
  GDAKI_INLINE bool communicate(Platform& platform, Lane& lane, Progress& progress) {
    const Step& step = plan_.steps[lane.next];
    Channel& channel = plan_.channels[step.index];
    if (step.kind == Kind::kWait) return platform.acquire(channel.signal) >= step.amount;
    if (step.kind == Kind::kFlush)
      return has_ended(platform, channel, step.amount) != gdaki::Status::kPending;
    if (step.kind == Kind::kArrival || step.kind == Kind::kDeparture) {
      return find_finished(platform, lane) && (step.check == kNoCheck || hand_over(lane, progress));
    }
    if (!channel.begun) outcome(channel).began_ns = elapsed(platform);
    channel.begun = true;
    if (channel.path == Path::kNvlink) return hand_over(lane, progress);
    return step.kind == Kind::kSwitchSum ? switch_sum(platform, channel, step)
                                         : post(platform, channel, step);
  }

  template <class Platform>
  GDAKI_INLINE static gdaki::Status has_ended(Platform& platform, const Channel& channel,
                                              gdaki::Ticket wqes) {
    if (channel.path != Path::kNic) return gdaki::Status::kOk;
    // A queue that failed has not been given the rest.
    const gdaki::step::Queue queue(platform, *channel.qp);
    return queue.reached(wqes < queue.ready() ? wqes : queue.ready());
  }

  // RC executes a write and the addition behind it in order.
  template <class Platform>
  GDAKI_INLINE bool post(Platform& platform, const Channel& channel, const Step& step) const {
    namespace low = gdaki::low;
    const gdaki::step::Queue queue(platform, *channel.qp);
    const std::uint32_t count = step.kind == Kind::kPutSignal ? 2 : 1;
    const auto bytes = static_cast<std::uint32_t>(step.amount);
    gdaki::Ticket first = 0;
    if (const gdaki::Status room = queue.try_reserve(count, first); room != gdaki::Status::kOk)
      return room != gdaki::Status::kPending;
    if (step.kind == Kind::kGet) {
      low::fill_get(queue, first, plan_.memory + step.to, channel.remote_data + step.from, bytes);
    } else if (step.kind == Kind::kPut || step.kind == Kind::kPutSignal) {
      low::fill_put(queue, first, channel.remote_data + step.to, plan_.memory + step.from, bytes);
    }
    if (step.kind != Kind::kGet && step.kind != Kind::kPut) {
      low::fill_fetch_add(queue, first + count - 1,
                          channel.remote_signal + (step.kind == Kind::kAtomic ? sizeof *channel.signal : 0),
                          std::uint64_t{1}, channel.qp->scratch);
    }
    queue.submit(first, count);
    return true;
  }

  // The window keeps the switches' slots from running out.
  template <class Platform>
  GDAKI_INLINE bool switch_sum(Platform& platform, const Channel& channel, const Step& step) const {
    gdaki::step::Multicast& group = *channel.group;
    const gdaki::Ticket end = group.done + (step.amount + step.factor - 1) / step.factor;
    gdaki::step::collect_answers(platform, *channel.qp, group);
    const gdaki::Ticket limit = group.answered + channel.window < end ? group.answered + channel.window : end;
    while (group.sent < limit) {
      const std::uint64_t offset = (group.sent - group.done) * step.factor;
      const std::uint64_t bytes = step.amount - offset < step.factor ? step.amount - offset : step.factor;
      gdaki::step::fill_exchange(gdaki::step::Queue(platform, *channel.qp), group,
                                 plan_.memory + step.to + offset, plan_.memory + step.from + offset,
                                 static_cast<std::uint32_t>(bytes));
      if (group.sent == limit || group.sent % kBatch == 0)
        gdaki::step::submit_exchanges(platform, *channel.qp, group);
    }
    if (group.answered < end) return false;
    group.done = end;
    outcome(channel).ended_ns = elapsed(platform);
    return outcome(channel).departed = outcome(channel).arrived = true;
  }

  // One that has ended is moved to the front.
  template <class Platform>
  GDAKI_INLINE bool find_finished(Platform& platform, const Lane& lane) const {
    Step* const front = plan_.steps + lane.next;
    for (Step* step = front; step != plan_.steps + lane.end && step != front + kWindow; ++step) {
      if (step->kind != Kind::kArrival && step->kind != Kind::kDeparture) break;
      const Channel& channel = plan_.channels[step->index];
      if (step->kind == Kind::kArrival) {
        if (platform.acquire(channel.signal) < channel.signals) continue;
        outcome(channel).arrived = true;
      } else {
        const gdaki::Status status = has_ended(platform, channel, channel.wqes);
        if (status == gdaki::Status::kPending) continue;
        outcome(channel).departed = status == gdaki::Status::kOk;
      }
      const Step finished = *step;
      *step = *front;
      *front = finished;
      return true;
    }
    return false;
  }

  Binding plan_;
  std::uint64_t epoch_ns_;
};

}  // namespace verbatim::workloads
