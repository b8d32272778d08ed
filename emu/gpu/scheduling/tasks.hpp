// A context's operations from when they are submitted until they are done, in simulated time.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "emu/gpu/scheduling/alarm.hpp"
#include "emu/gpu/scheduling/marker.hpp"

namespace verbatim::gpu {

// Streams reach the GPU through a few work queues, which operations leave in order. So one that waits, for
// its stream or for room, holds up the other streams of its queue.
using WorkQueues = std::bitset<32>;

class Tasks;

// One execution of an operation.
class Task {
 public:
  virtual ~Task() = default;
  virtual void start() = 0;

 protected:
  // It is then destroyed, in an event of its own.
  void finish();
  void leave_work_queue();

 private:
  friend class Tasks;
  Tasks* owner_ = nullptr;
  std::uint64_t id_ = 0;
  std::optional<std::size_t> work_queue_;
  Marker left_ = std::make_shared<WorkPoint>();
  Marker done_ = std::make_shared<WorkPoint>();
};

class Tasks final : Alarm {
 public:
  using Alarm::Alarm;
  ~Tasks() override;

  Marker submit(std::unique_ptr<Task> task, const Marker& after, std::optional<std::size_t> work_queue);
  std::size_t least_busy(WorkQueues allowed) const;
  // Ends all work, after a fault.
  void abandon();

 private:
  friend class Task;
  void end(std::uint64_t id);
  void ring() override;

  std::map<std::uint64_t, std::unique_ptr<Task>> tasks_;
  std::uint64_t ids_ = 0;
  std::vector<std::uint64_t> ready_;
  std::vector<std::uint64_t> finished_;
  std::array<Marker, WorkQueues().size()> last_to_leave_;
  std::array<std::size_t, WorkQueues().size()> loads_{};
  bool abandoned_ = false;
  // For markers, which may outlive this.
  std::shared_ptr<Tasks*> self_ = std::make_shared<Tasks*>(this);
};

}  // namespace verbatim::gpu
