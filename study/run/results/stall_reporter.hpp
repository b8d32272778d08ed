// Reports stalls, which are places where the fabric has stopped moving packets: PFC and credit deadlocks,
// pause storms and stuck receivers. It also uses them to explain why a QP got no acknowledgement.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "emu/machine/cluster.hpp"
#include "study/run/observers/qp_record.hpp"
#include "study/run/results/finding_log.hpp"

namespace verbatim::study {

class StallReporter {
 public:
  StallReporter(machine::Cluster& cluster, const fabric::Topology& topology, FindingLog& findings)
      : cluster_(cluster), topology_(topology), findings_(findings) {}

  // Inspects the whole fabric. Reports each deadlock, and each stuck receiver with the queues that wait
  // behind it.
  void report_current_stalls();
  // Reports that the PFC watchdog is about to empty `queue`.
  void report_watchdog(const fabric::Queue& queue);
  void report_deadlock(std::span<const fabric::Queue> cycle);

  // Adds lines to `finding` about the QP's lost packets, and about the stalls on its path in both directions.
  // It also reports the stalls of the whole fabric, as findings of their own.
  void explain_missing_ack(const QpRecord& record, check::Finding& finding);
  // Reports a hang for an unfinished flow of a built-in workload, if lost packets or a stall explain it.
  void report_if_stuck(std::uint32_t rank, std::uint32_t qp_number, const QpRecord& record);

 private:
  std::vector<std::string> describe_stalls_on(const fabric::Route& route);

  machine::Cluster& cluster_;
  const fabric::Topology& topology_;
  FindingLog& findings_;
};

}  // namespace verbatim::study
