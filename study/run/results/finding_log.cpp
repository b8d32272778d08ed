#include "study/run/results/finding_log.hpp"

namespace verbatim::study {

void FindingLog::report(check::Finding finding) {
  std::vector<std::size_t>& indexes = indexes_by_rule_[finding.rule.name];
  for (const std::size_t index : indexes) {
    if (findings_[index].message == finding.message) {
      ++findings_[index].count;
      return;
    }
  }
  if (is_full(finding.rule)) {
    ++findings_[indexes.back()].count;
    return;
  }
  indexes.push_back(findings_.size());
  finding.time = scheduler_.now();
  findings_.push_back(std::move(finding));
}

void FindingLog::report_once(check::Finding finding) {
  if (messages_reported_once_.insert(finding.message).second) report(std::move(finding));
}

bool FindingLog::is_full(const check::Rule& rule) const {
  const auto found = indexes_by_rule_.find(rule.name);
  return found != indexes_by_rule_.end() && found->second.size() == check::kMostFindingsPerRule;
}

}  // namespace verbatim::study
