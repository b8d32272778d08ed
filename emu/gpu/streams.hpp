// CUDA streams in simulated time, with the implicit synchronization of the legacy default stream.
#pragma once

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

class Streams;

class Operation {
 public:
  virtual ~Operation() = default;
  virtual void start() = 0;

 protected:
  // The stream then destroys the operation, in an event of its own.
  void finish();

 private:
  friend class Streams;
  Streams* streams_ = nullptr;
  bool started_ = false;
  bool finished_ = false;
  std::vector<Marker> after_;
  std::shared_ptr<Time> marker_ = std::make_shared<Time>(kNever);
};

class Streams final : Alarm {
 public:
  using Id = std::uint64_t;
  static constexpr Id kDefault = 0;

  // `progress` is called whenever a marker has been reached.
  Streams(AlarmClock& clock, std::function<void()> progress);
  ~Streams() override;

  Id create(bool blocking);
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

 private:
  friend class Operation;
  struct Stream {
    bool blocking = true;
    bool destroyed = false;
    std::deque<std::unique_ptr<Operation>> queue{};
  };

  void ring() override;

  AlarmClock& clock_;
  std::function<void()> progress_;
  std::map<Id, Stream> streams_;
  Id next_id_ = 0x100;  // CUDA gives 1 and 2 a meaning
  bool abandoned_ = false;
};

}  // namespace verbatim::gpu
