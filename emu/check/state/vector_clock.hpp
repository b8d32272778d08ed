// The vector clocks (Fidge, 1988; Mattern, 1989) with which the checker tracks happens-before. A process
// "knows of" an event if its clock covers that event, as docs/rules.md describes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

namespace verbatim::check {

// Logical time. The whole run has one counter, which advances at each event that another agent could learn
// of, such as the posting of a WQE or an action of host code.
using Tick = std::uint32_t;

// Identifies one component of a vector clock. An agent is either a process, whose events are the memory
// accesses of its kernels, or a send queue, whose events are its messages.
using Agent = std::uint32_t;

// For each agent, the tick of its latest event that the clock's owner knows of.
class VectorClock {
 public:
  // The tick of the latest known action of host code. The checker cannot see hosts communicate, so it assumes
  // that such an action happens after everything that any process knew of at that tick.
  Tick host_tick = 0;

  // Returns 0 if no event of the agent is known.
  Tick tick_of(Agent agent) const {
    const auto found = std::ranges::lower_bound(entries_, agent, {}, &Entry::agent);
    return found != entries_.end() && found->agent == agent ? found->tick : 0;
  }

  // Calls `visit(agent, tick)` for each agent with a known event.
  template <class Visit>
  void for_each(Visit visit) const {
    for (const Entry& entry : entries_) visit(entry.agent, entry.tick);
  }

  // Moves the agent's component forward to `tick`, unless it is already later.
  void advance(Agent agent, Tick tick) {
    const auto found = std::ranges::lower_bound(entries_, agent, {}, &Entry::agent);
    if (found != entries_.end() && found->agent == agent) {
      found->tick = std::max(found->tick, tick);
    } else {
      entries_.insert(found, {agent, tick});
    }
  }

  template <class Predicate>
  void erase_agents_if(Predicate should_erase) {
    std::erase_if(entries_, [&](const Entry& entry) { return should_erase(entry.agent); });
  }

  // Sets each component to the later of its value here and its value in `other`.
  void join(const VectorClock& other) {
    host_tick = std::max(host_tick, other.host_tick);
    const std::size_t old_size = entries_.size();
    std::size_t index = 0;
    for (const Entry& entry : other.entries_) {
      while (index < old_size && entries_[index].agent < entry.agent) ++index;
      if (index < old_size && entries_[index].agent == entry.agent) {
        entries_[index].tick = std::max(entries_[index].tick, entry.tick);
      } else {
        entries_.push_back(entry);
      }
    }
    const auto first_appended = entries_.begin() + static_cast<std::ptrdiff_t>(old_size);
    std::ranges::inplace_merge(entries_, first_appended, {}, &Entry::agent);
  }

 private:
  struct Entry {
    Agent agent;
    Tick tick;
  };

  std::vector<Entry> entries_;  // sorted by agent
};

// A copy-on-write vector clock. Every message carries one, so copying must be cheap.
class SharedClock {
 public:
  const VectorClock* operator->() const { return &**this; }
  const VectorClock& operator*() const {
    static const VectorClock empty;
    return clock_ ? *clock_ : empty;
  }

  // Returns the clock for writing, after copying it if it is shared.
  VectorClock& modify() {
    if (clock_.use_count() != 1) clock_ = std::make_shared<VectorClock>(**this);
    return *clock_;
  }

 private:
  std::shared_ptr<VectorClock> clock_;
};

}  // namespace verbatim::check
