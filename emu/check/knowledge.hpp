// What a process can know to have happened, as a vector clock (Fidge, 1988; Mattern, 1989).
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace verbatim::check {

// One count for the whole run. It steps whenever something is told: a WQE is announced, or a host acts.
using Tick = std::uint32_t;
// A process, whose events are its kernels' accesses, or a send queue, whose events are its messages.
using Agent = std::uint32_t;

class Knowledge {
 public:
  // Hosts talk unseen. So what one of them does comes after all that anybody knew by then.
  Tick hosts = 0;

  Tick of(Agent agent) const {
    const auto found = std::ranges::lower_bound(entries_, agent, {}, &Entry::first);
    return found != entries_.end() && found->first == agent ? found->second : 0;
  }
  template <class Visit>
  void for_each(Visit visit) const {
    for (const auto& [agent, tick] : entries_) visit(agent, tick);
  }
  void raise(Agent agent, Tick tick) {
    const auto found = std::ranges::lower_bound(entries_, agent, {}, &Entry::first);
    if (found != entries_.end() && found->first == agent) {
      found->second = std::max(found->second, tick);
    } else {
      entries_.emplace(found, agent, tick);
    }
  }
  template <class Predicate>
  void forget_if(Predicate is_gone) {
    std::erase_if(entries_, [&](const Entry& entry) { return is_gone(entry.first); });
  }
  void join(const Knowledge& other) {
    hosts = std::max(hosts, other.hosts);
    const auto own = static_cast<std::ptrdiff_t>(entries_.size());
    auto at = std::ptrdiff_t{0};
    for (const Entry& entry : other.entries_) {
      while (at < own && entries_.begin()[at].first < entry.first) ++at;
      if (at < own && entries_.begin()[at].first == entry.first) {
        entries_.begin()[at].second = std::max(entries_.begin()[at].second, entry.second);
      } else {
        entries_.push_back(entry);
      }
    }
    std::ranges::inplace_merge(entries_, entries_.begin() + own);
  }

 private:
  using Entry = std::pair<Agent, Tick>;
  std::vector<Entry> entries_;  // sorted
};

// Copies share their content until one is changed.
class SharedKnowledge {
 public:
  const Knowledge* operator->() const { return &**this; }
  const Knowledge& operator*() const {
    static const Knowledge none;
    return content_ ? *content_ : none;
  }
  Knowledge& change() {
    if (content_.use_count() != 1) content_ = std::make_shared<Knowledge>(**this);
    return *content_;
  }

 private:
  std::shared_ptr<Knowledge> content_;
};

}  // namespace verbatim::check
