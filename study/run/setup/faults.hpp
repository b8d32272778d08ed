#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "emu/machine/cluster.hpp"
#include "study/scenario.hpp"

namespace verbatim::study {

// Begins and ends a scenario's faults, each in an event of its own.
class Faults final : sim::Component {
 public:
  // `before_end` is called while a fault that is about to end still holds.
  Faults(machine::Cluster& cluster, std::span<const Fault> faults, std::function<void()> before_end);

  // Call at every doorbell: `at` counts from the first.
  void start();
  bool await_start() const { return !started_ && !faults_.empty(); }
  // Whether a fault still waits for a host to send.
  bool count_bytes() const { return counting_ > 0; }
  void sent(std::uint32_t host, std::uint32_t bytes);

  std::vector<const Fault*> not_fired_by(Time end) const;

 private:
  struct State {
    Time began = kNever;
    bool due = false;
    bool active = false;
    std::uint64_t sent = 0;
  };

  void toggle(std::uint64_t index);
  void impair(std::size_t link);

  machine::Cluster& cluster_;
  fabric::Fabric& fabric_;
  std::span<const Fault> faults_;
  std::vector<State> states_;
  std::map<std::size_t, fabric::LinkSpec> healthy_;
  std::function<void()> before_end_;
  std::size_t counting_ = 0;
  bool started_ = false;
  sim::Callback<Faults, &Faults::toggle> toggle_{*this};
};

}  // namespace verbatim::study
