#include "study/run/observers/monitor.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "emu/check/connection_rules.hpp"
#include "emu/check/explain.hpp"
#include "emu/check/stalls.hpp"

namespace verbatim::study {

using check::kMostFindingsPerRule;

Monitor::Monitor(machine::Cluster& cluster, const fabric::Topology& topology, Faults& faults)
    : cluster_(cluster), faults_(faults), topology_(topology) {
  cluster.observe(this, this, this);
}

std::string Monitor::name(std::uint32_t job_number, std::uint32_t rank, pid_t pid) const {
  const JobLabel* label = job(job_number);
  if (label == nullptr) return {};
  const std::string programs = users_ != nullptr ? users_->programs(job_number, rank, pid) : "";
  if (programs.empty() || programs == label->program) return label->workload;
  return label->workload == label->program ? programs : label->workload + ": " + programs;
}

std::string Monitor::who(std::uint32_t job_number, std::uint32_t rank, pid_t pid) const {
  const std::string text = name(job_number, rank, pid);
  return text.empty() ? fmt::format("rank {}", rank) : fmt::format("rank {} ({})", rank, text);
}

void Monitor::report(check::Finding finding) {
  std::vector<std::size_t>& earlier = findings_by_rule_[finding.rule.name];
  const auto same =
      std::ranges::find(earlier, finding.message, [&](std::size_t at) { return findings_[at].message; });
  if (same != earlier.end() || earlier.size() == kMostFindingsPerRule) {
    ++findings_[same != earlier.end() ? *same : earlier.back()].count;
    return;
  }
  earlier.push_back(findings_.size());
  finding.time = cluster_.scheduler().now();
  findings_.push_back(std::move(finding));
}

const QpRecord* Monitor::find_on(fabric::HostId nic, std::uint32_t qp) const {
  const auto found = records_.find(key(nic, qp));
  return found != records_.end() ? &found->second : nullptr;
}

std::vector<const QpRecord*> Monitor::records() const {
  std::vector<const QpRecord*> all;
  all.reserve(records_.size());
  for (const auto& [unused, entry] : records_) all.push_back(&entry);
  std::ranges::sort(all, {}, [](const QpRecord* entry) { return key(entry->route.source, entry->qp); });
  return all;
}

// What happens to a responder's packets is charged to the QP that asked for them.
QpRecord* Monitor::sender_of(const Ends& ends) {
  auto found = records_.find(ends.source);
  if (found == records_.end()) found = records_.find(ends.destination);
  return found != records_.end() ? &found->second : nullptr;
}

void Monitor::sent(const fabric::Port& port, const fabric::Packet& packet) {
  if (faults_.count_bytes() && port.node().id() == packet.route.source)
    faults_.sent(packet.route.source / cluster_.host().nics, packet.payload_bytes);
}

void Monitor::delivered(const fabric::Port& port, const fabric::Packet& packet) {
  if (capture_ != nullptr) capture_->add(port, packet);
}

void Monitor::paused(const fabric::Port& port, unsigned priority, std::uint16_t quanta) {
  if (capture_ != nullptr) capture_->add_pause(port, priority, quanta);
}

// A state that lasts is seen at every look.
void Monitor::report_once(check::Finding finding) {
  if (reported_.insert(finding.message).second) report(std::move(finding));
}

void Monitor::stormed(const fabric::Queue& queue) { report(check::explain_watchdog(topology_, queue)); }

void Monitor::deadlocked(std::span<const fabric::Queue> cycle) {
  report_once(check::explain_deadlock(topology_, cycle));
}

void Monitor::look_for_stalls() {
  cluster_.fabric().report_deadlocks();
  for (fabric::HostId nic = 0; nic < cluster_.nics(); ++nic) {
    const nic::ReceiveBuffer& buffer = cluster_.nic(nic).receive_buffer();
    if (buffer.is_stalled() && !buffer.empty())
      report_once(check::explain_stuck_receiver(topology_, nic, cluster_.fabric().stalled()));
  }
}

// Why no acknowledgement came.
void Monitor::explain_silence(const QpRecord& entry, check::Finding& finding) {
  if (entry.drops > 0)
    finding.related.push_back(
        check::explain_drops(entry.drops, topology_.name(entry.last_drop_at), entry.last_drop));
  if (findings_by_rule_[finding.rule.name].size() == kMostFindingsPerRule) return;
  look_for_stalls();
  if (entry.route.destination >= cluster_.nics()) return;
  fabric::Route back = entry.route;
  std::swap(back.source, back.destination);
  for (const auto& [way, route] : {std::pair("there", entry.route), std::pair("back", back)}) {
    for (const std::string& stall : stalls_on(route))
      finding.related.push_back(fmt::format("on the way {}, {}", way, stall));
  }
}

// With no acknowledgement asked for, or no timeout, a QP waits without ever failing.
void Monitor::explain_unfinished(std::uint32_t rank, std::uint32_t qp) {
  const QpRecord* entry = find(rank, qp);
  if (entry == nullptr) return;
  check::Finding finding{check::rule::kHang, fmt::format("rank {}: QP {:#x} can never finish", rank, qp)};
  finding.rank = rank;
  explain_silence(*entry, finding);
  if (!finding.related.empty()) report(std::move(finding));
}

std::vector<std::string> Monitor::stalls_on(const fabric::Route& route) {
  std::vector<std::string> stalls;
  if (cluster_.nic(route.source).port().blocked(route.priority))
    stalls.push_back(topology_.name(route.source) + " is held up by its switch");
  std::vector<fabric::NodeId> path = cluster_.fabric().path(route);
  path.push_back(route.destination);
  for (const fabric::Queue& queue : cluster_.fabric().stalled()) {
    const auto at = std::ranges::find(path.begin(), path.end() - 1, queue.port->node().id());
    if (queue.priority == route.priority && at != path.end() - 1 && at[1] == queue.port->peer().node().id())
      stalls.push_back(check::describe(topology_, queue));
  }
  if (cluster_.nic(route.destination).receive_buffer().is_stalled())
    stalls.push_back(topology_.name(route.destination) + " takes no packets");
  return stalls;
}

void Monitor::dropped(const fabric::Port& port, const fabric::Packet& packet, fabric::DropReason reason) {
  if (capture_ != nullptr) capture_->add(port, packet);
  count_drop(port, Ends(packet), reason);
}

void Monitor::count_drop(const fabric::Port& port, const Ends& ends, fabric::DropReason reason) {
  last_activity_ = port.node().now();
  if (QpRecord* entry = sender_of(ends)) {
    ++entry->drops;
    entry->last_drop_at = port.node().id();
    entry->last_drop = reason;
  }
}

void Monitor::marked(const fabric::Port& /*port*/, const fabric::Packet& packet) { count_mark(Ends(packet)); }

void Monitor::count_mark(const Ends& ends) {
  if (QpRecord* entry = sender_of(ends)) ++entry->marks;
}

void Monitor::cnp_received(const nic::QueuePair& qp) {
  if (QpRecord* entry =
          sender_of({qp.nic().id(), qp.number(), qp.route().destination, qp.attributes().remote_qp}))
    ++entry->cnps;
}

void Monitor::doorbell(const nic::QueuePair& qp) {
  faults_.start();
  ++work_count_;
  QpRecord& entry = record(qp);
  ++entry.doorbells;
  if (entry.qp != 0) return;
  entry.rank = qp.spec().space->rank();
  if (const fabric::HostId nic = qp.route().destination; nic < cluster_.nics()) {
    const nic::QueuePair* peer = cluster_.nic(nic).find_qp(qp.attributes().remote_qp);
    entry.peer_rank = peer != nullptr ? peer->spec().space->rank() : cluster_.host().rank_of_nic(nic);
  }
  entry.owner = qp.spec().space->owner();
  entry.qp = qp.number();
  entry.route = qp.route();
  entry.route.source = qp.nic().id();  // even before it is connected
  entry.first_doorbell = qp.nic().now();
  entry.path = cluster_.fabric().path(entry.route);
  entry.path_as_of = cluster_.fabric().route_changes();
}

std::uint64_t Monitor::payload_of(const nic::SendWqe& wqe) {
  return wqe.error == nic::Syndrome::kNone && !is_atomic(wqe.opcode) && !is_local(wqe.opcode)
             ? wqe.data.length
             : 0;
}

void Monitor::fetched(const nic::QueuePair& qp, const nic::SendWqe& wqe) { count_wqe(qp, payload_of(wqe)); }

void Monitor::count_wqe(const nic::QueuePair& qp, std::uint64_t bytes) {
  QpRecord& entry = record(qp);
  ++entry.wqes;
  entry.bytes += bytes;
}

void Monitor::completed(const nic::QueuePair& qp, const nic::Completion& completion) {
  last_activity_ = qp.nic().now();
  ++work_count_;
  const bool failed = completion.syndrome != nic::Syndrome::kNone;
  if (failed && completion.syndrome != nic::Syndrome::kFlushed && !qp.spec().space->is_gone()) {
    check::Finding finding = check::explain_error(qp, completion);
    if (const check::Queue* queue = ledger_ != nullptr ? ledger_->find(qp) : nullptr)
      trace_error(*ledger_, *queue, finding);
    if (completion.syndrome == nic::Syndrome::kRetriesExceeded) explain_silence(record(qp), finding);
    report(std::move(finding));
  }
  if (!completion.of_requester()) return;
  QpRecord& entry = record(qp);
  if (entry.error == nic::Syndrome::kNone) entry.error = completion.syndrome;
  if (failed) return;
  entry.last_completion = last_activity_;
  if (completion.wqe_opcode == nic::WqeOpcode::kWrite) entry.last_write_completion = last_activity_;
  if (const std::uint64_t changes = cluster_.fabric().route_changes();
      std::exchange(entry.path_as_of, changes) != changes)
    entry.path = cluster_.fabric().path(entry.route);
}

void Monitor::cq_overrun(const nic::QueuePair& qp, std::uint32_t cq) {
  if (qp.spec().space->is_gone()) return;  // hardware would have kept the pages pinned
  report({.rule = check::rule::kCqOverrun,
          .message = fmt::format(
              "{}: CQ {:#x} is full or unmapped, so its QPs fail. Poll it sooner, or make it larger",
              who(qp.spec().space->owner(), qp.spec().space->rank(), qp.spec().space->pid()), cq),
          .rank = qp.spec().space->rank()});
}

void Monitor::faulted(const gpu::ThreadPlace& place, const gpu::Fault& fault) {
  report(check::explain_fault(place.gpu, who(place.owner, place.gpu), place, fault));
}

void Monitor::problem(supervisor::Problem kind, std::uint32_t job_number, std::uint32_t rank, pid_t pid,
                      const std::string& message) {
  check::Rule rule = check::rule::kNotice;
  if (kind != supervisor::Problem::kWarning)
    rule = kind == supervisor::Problem::kBadInput ? check::rule::kBadSetup : check::rule::kUnsupported;
  const std::string source = name(job_number, rank, pid);
  check::Finding finding{rule, source.empty() ? message : source + ": " + message};
  if (rank < cluster_.ranks()) finding.rank = rank;
  report(std::move(finding));
}

}  // namespace verbatim::study
