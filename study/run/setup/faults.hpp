// Injects a scenario's faults into the cluster: link outages, lossy or slow links, stuck receivers and static
// routes. RunMonitor tells the injector of doorbells and sent bytes, which decide when the faults begin.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "emu/machine/cluster.hpp"
#include "study/scenario.hpp"

namespace verbatim::study {

// Each fault begins in one simulation event, and ends in another.
class Faults final : sim::Component {
 public:
  // `before_fault_ends` is called just before any fault ends, while its effects can still be inspected.
  Faults(machine::Cluster& cluster, std::span<const Fault> faults, std::function<void()> before_fault_ends);

  // Schedules the faults that begin at a given time, counted from now. Call it at every doorbell: only the
  // first call has an effect.
  void start();
  bool is_awaiting_first_doorbell() const { return !has_started_ && !faults_.empty(); }

  // Returns whether any fault still waits for a host to send a number of bytes.
  bool is_counting_bytes() const { return pending_byte_triggers_ > 0; }
  void count_sent_bytes(std::uint32_t host, std::uint32_t bytes);

  std::vector<const Fault*> not_begun_by(Time end) const;

 private:
  struct State {
    Time begin_time = kNever;
    bool is_active = false;
    // Only a fault with a byte trigger uses these two members.
    bool is_triggered = false;
    std::uint64_t sent_bytes = 0;
  };

  // Begins the fault with this index, or ends it if it is active.
  void toggle(std::uint64_t index);
  void apply(const Fault& fault, bool is_active);
  void update_impairments(std::size_t link);

  machine::Cluster& cluster_;
  fabric::Fabric& fabric_;
  std::span<const Fault> faults_;
  std::vector<State> states_;                              // Has one entry for each fault.
  std::map<std::size_t, fabric::LinkSpec> healthy_links_;  // The original settings, by link index.
  std::function<void()> before_fault_ends_;
  std::size_t pending_byte_triggers_ = 0;
  bool has_started_ = false;
  sim::Callback<Faults, &Faults::toggle> toggle_{*this};
};

}  // namespace verbatim::study
