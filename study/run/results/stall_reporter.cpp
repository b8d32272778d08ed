#include "study/run/results/stall_reporter.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "emu/check/explain.hpp"
#include "emu/check/stalls.hpp"

namespace verbatim::study {
namespace {

// `path` lists nodes in the order of travel.
bool path_leaves_through(const std::vector<fabric::NodeId>& path, const fabric::Port& port) {
  const auto node = std::ranges::find(path, port.node().id());
  if (node == path.end() || std::next(node) == path.end()) return false;
  return *std::next(node) == port.peer().node().id();
}

}  // namespace

void StallReporter::report_current_stalls() {
  // The fabric passes each deadlock to its observer, RunMonitor, which calls report_deadlock().
  cluster_.fabric().report_deadlocks();
  for (fabric::HostId nic = 0; nic < cluster_.nics(); ++nic) {
    const nic::ReceiveBuffer& buffer = cluster_.nic(nic).receive_buffer();
    if (buffer.is_stalled() && !buffer.empty())
      findings_.report_once(check::explain_stuck_receiver(topology_, nic, cluster_.fabric().stalled()));
  }
}

void StallReporter::report_watchdog(const fabric::Queue& queue) {
  findings_.report(check::explain_watchdog(topology_, queue));
}

void StallReporter::report_deadlock(std::span<const fabric::Queue> cycle) {
  findings_.report_once(check::explain_deadlock(topology_, cycle));
}

void StallReporter::explain_missing_ack(const QpRecord& record, check::Finding& finding) {
  if (record.drops > 0) {
    finding.related.push_back(
        check::explain_drops(record.drops, topology_.name(record.last_drop_node), record.last_drop_reason));
  }
  // Inspecting the fabric is slow, and is not worth it for a finding that will only be counted.
  if (findings_.is_full(finding.rule)) return;
  report_current_stalls();
  if (record.route.destination >= cluster_.nics()) return;

  fabric::Route return_route = record.route;
  std::swap(return_route.source, return_route.destination);
  for (const std::string& stall : describe_stalls_on(record.route))
    finding.related.push_back("on the way there, " + stall);
  for (const std::string& stall : describe_stalls_on(return_route))
    finding.related.push_back("on the way back, " + stall);
}

// A QP that has no ACK timeout, or has not yet asked for an ACK, waits for ever and never gets an error CQE.
void StallReporter::report_if_stuck(std::uint32_t rank, std::uint32_t qp_number, const QpRecord& record) {
  check::Finding finding{.rule = check::rule::kHang,
                         .message = fmt::format("rank {}: QP {:#x} can never finish", rank, qp_number),
                         .rank = rank};
  explain_missing_ack(record, finding);
  if (!finding.related.empty()) findings_.report(std::move(finding));
}

std::vector<std::string> StallReporter::describe_stalls_on(const fabric::Route& route) {
  std::vector<std::string> stalls;
  if (cluster_.nic(route.source).port().blocked(route.priority))
    stalls.push_back(topology_.name(route.source) +
                     " cannot send, because flow control from its switch blocks it");
  std::vector<fabric::NodeId> path = cluster_.fabric().path(route);
  path.push_back(route.destination);
  for (const fabric::Queue& queue : cluster_.fabric().stalled()) {
    if (queue.priority == route.priority && path_leaves_through(path, *queue.port))
      stalls.push_back(check::describe(topology_, queue));
  }
  if (cluster_.nic(route.destination).receive_buffer().is_stalled())
    stalls.push_back(topology_.name(route.destination) + " takes no packets");
  return stalls;
}

}  // namespace verbatim::study
