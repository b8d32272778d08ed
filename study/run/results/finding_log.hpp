// Collects the findings of a run, except those of the checker, which keeps its own. A finding is a problem
// that a named rule has detected. The log counts repeats instead of storing them, so a run cannot flood it.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "emu/check/finding.hpp"
#include "emu/sim/scheduler.hpp"

namespace verbatim::study {

class FindingLog {
 public:
  explicit FindingLog(const sim::Scheduler& scheduler) : scheduler_(scheduler) {}

  // Stores the finding with the current simulated time. If its rule already has a finding with the same
  // message, or has as many findings as it may store, this only increments the count of an earlier finding.
  void report(check::Finding finding);
  // Ignores a message that it has been given before. Use it for a lasting state, such as a deadlock, which
  // would otherwise count again each time it is looked for.
  void report_once(check::Finding finding);

  // Returns whether further findings of this rule will only be counted.
  bool is_full(const check::Rule& rule) const;
  const std::vector<check::Finding>& all() const { return findings_; }

 private:
  const sim::Scheduler& scheduler_;
  std::vector<check::Finding> findings_;
  std::map<std::string_view, std::vector<std::size_t>> indexes_by_rule_;
  std::set<std::string> messages_reported_once_;
};

}  // namespace verbatim::study
