// CUDA streams in simulated time, with the implicit synchronization of the legacy default stream.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "emu/gpu/alarm.hpp"

namespace verbatim::gpu {

// A point in a stream. It holds the time at which the stream passed it, and kNever until then.
using Marker = std::shared_ptr<const Time>;
inline bool reached(const Marker& marker) { return !marker || *marker != kNever; }

// Streams reach the GPU through a few work queues, which operations leave in order. So one that waits, for
// its stream or for room, holds up the other streams of its queue.
using WorkQueues = std::bitset<32>;

class Streams;

class Operation {
 public:
  virtual ~Operation() = default;
  virtual void start() = 0;

 protected:
  // The stream then destroys the operation, in an event of its own.
  void finish();
  void leave_work_queue();

 private:
  friend class Streams;
  Streams* streams_ = nullptr;
  bool started_ = false;
  bool finished_ = false;
  std::vector<Marker> after_;
  std::shared_ptr<Time> left_ = std::make_shared<Time>(kNever);
  std::shared_ptr<Time> marker_ = std::make_shared<Time>(kNever);
};

class Streams final : Alarm {
 public:
  using Id = std::uint64_t;
  static constexpr Id kDefault = 0;

  // `progress` is called whenever a marker has been reached.
  Streams(AlarmClock& clock, std::function<void()> progress);
  ~Streams() override;

  // Before the first stream is made.
  void configure(Id first, WorkQueues queues);

  // With no work queues of its own, it may use all.
  Id create(bool blocking, WorkQueues queues = {});
  std::vector<Id> all() const;
  bool exists(Id id) const;
  // Its work still completes.
  void destroy(Id id);

  Marker enqueue(Id id, std::unique_ptr<Operation> operation, Marker also_after = {});
  // Runs `action` when `duration` has passed.
  Marker enqueue(Id id, Time duration, std::function<void()> action = {}, Marker also_after = {});
  // What a synchronization with one stream, or with all, waits for.
  std::vector<Marker> pending(Id id) const;
  std::vector<Marker> pending() const;
  // Ends all work, after a fault.
  void abandon();
  // After a marker of other Streams has been reached.
  void look_again() { ring_by(clock_time()); }

 private:
  friend class Operation;
  struct Stream {
    bool blocking = true;
    bool destroyed = false;
    WorkQueues allowed{};
    std::size_t work_queue = 0;  // while it has work
    std::deque<std::unique_ptr<Operation>> queue{};
  };

  std::size_t least_busy(WorkQueues allowed) const;
  void ring() override;

  AlarmClock& clock_;
  std::function<void()> progress_;
  std::map<Id, Stream> streams_;
  Id next_id_ = 0x100;  // CUDA gives 1 and 2 a meaning
  WorkQueues work_queues_ = WorkQueues().set();
  std::array<Marker, WorkQueues().size()> last_to_leave_;
  bool abandoned_ = false;
};

}  // namespace verbatim::gpu
