#include "study/run/observers/run_monitor.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "emu/check/explain/errors.hpp"
#include "emu/check/rules/connection_rules.hpp"

namespace verbatim::study {
namespace {

check::Rule rule_for_problem(supervisor::Problem kind) {
  if (kind == supervisor::Problem::kWarning) return check::rule::kNotice;
  if (kind == supervisor::Problem::kBadInput) return check::rule::kBadSetup;
  return check::rule::kUnsupported;
}

}  // namespace

std::uint64_t flow_bytes_of(const nic::SendWqe& wqe) {
  if (wqe.error != nic::Syndrome::kNone || is_atomic(wqe.opcode) || is_local(wqe.opcode)) return 0;
  return wqe.data.length;
}

RunMonitor::RunMonitor(machine::Cluster& cluster, FaultInjector& faults, const JobLabels& jobs,
                       FindingLog& findings, StallReporter& stalls)
    : cluster_(cluster), faults_(faults), jobs_(jobs), findings_(findings), stalls_(stalls) {
  cluster.observe(this, this, this);
}

void RunMonitor::set_pcap_writer(PcapWriter* writer) {
  pcap_writer_ = writer;
  // The fabric asks whether an observer needs every packet only when the observer is attached.
  cluster_.observe(this, this, this);
}

const QpRecord* RunMonitor::find_by_nic(fabric::HostId nic, std::uint32_t qp_number) const {
  const auto found = records_.find(make_qp_key(nic, qp_number));
  return found != records_.end() ? &found->second : nullptr;
}

std::vector<const QpRecord*> RunMonitor::sorted_records() const {
  std::vector<const QpRecord*> sorted;
  sorted.reserve(records_.size());
  for (const auto& [key, record] : records_) sorted.push_back(&record);
  std::ranges::sort(sorted, {}, [](const QpRecord* record) {
    return make_qp_key(record->route.source, record->qp_number);
  });
  return sorted;
}

// A QP that only responds has no record. Events of its packets count for the requester at the other end.
QpRecord* RunMonitor::find_requester(const PacketEndpoints& endpoints) {
  auto found = records_.find(endpoints.source);
  if (found == records_.end()) found = records_.find(endpoints.destination);
  return found != records_.end() ? &found->second : nullptr;
}

void RunMonitor::sent(const fabric::Port& port, const fabric::Packet& packet) {
  // Bytes count only on the first hop, as they leave their source NIC.
  if (faults_.is_counting_bytes() && port.node().id() == packet.route.source)
    faults_.count_sent_bytes(packet.route.source / cluster_.host_spec().nics, packet.payload_bytes);
}

void RunMonitor::delivered(const fabric::Port& port, const fabric::Packet& packet) {
  if (pcap_writer_ != nullptr) pcap_writer_->write_packet(port, packet);
}

void RunMonitor::paused(const fabric::Port& port, unsigned priority, std::uint16_t quanta) {
  if (pcap_writer_ != nullptr) pcap_writer_->write_pause(port, priority, quanta);
}

void RunMonitor::watchdog_fired(const fabric::Queue& queue) { stalls_.report_watchdog(queue); }

void RunMonitor::deadlocked(std::span<const fabric::Queue> cycle) { stalls_.report_deadlock(cycle); }

void RunMonitor::dropped(const fabric::Port& port, const fabric::Packet& packet, fabric::DropReason reason) {
  if (pcap_writer_ != nullptr) pcap_writer_->write_packet(port, packet);
  count_drop(port, endpoints_of(packet), reason);
}

void RunMonitor::count_drop(const fabric::Port& port, const PacketEndpoints& endpoints,
                            fabric::DropReason reason) {
  last_activity_ = port.node().now();
  if (QpRecord* record = find_requester(endpoints)) {
    ++record->drops;
    record->last_drop_node = port.node().id();
    record->last_drop_reason = reason;
  }
}

void RunMonitor::marked(const fabric::Port& /*port*/, const fabric::Packet& packet) {
  count_ecn_mark(endpoints_of(packet));
}

void RunMonitor::count_ecn_mark(const PacketEndpoints& endpoints) {
  if (QpRecord* record = find_requester(endpoints)) ++record->ecn_marks;
}

void RunMonitor::cnp_received(const nic::QueuePair& qp) {
  // The CNP answers a marked packet that this QP sent, and that packet may have been a read response. The CNP
  // then counts for the QP that requested the read.
  const PacketEndpoints endpoints{
      .source = make_qp_key(qp.nic().id(), qp.number()),
      .destination = make_qp_key(qp.route().destination, qp.attributes().remote_qp)};
  if (QpRecord* record = find_requester(endpoints)) ++record->cnps;
}

void RunMonitor::doorbell(const nic::QueuePair& qp) {
  faults_.start_timers();
  ++activity_count_;
  QpRecord& record = record_of(qp);
  ++record.doorbells;
  const bool is_first_doorbell = record.qp_number == 0;
  if (is_first_doorbell) initialize_record(record, qp);
}

void RunMonitor::initialize_record(QpRecord& record, const nic::QueuePair& qp) {
  record.job = qp.spec().space->owner();
  record.rank = qp.spec().space->rank();
  if (const fabric::HostId peer_nic = qp.route().destination; peer_nic < cluster_.nic_count()) {
    const nic::QueuePair* peer = cluster_.nic(peer_nic).find_qp(qp.attributes().remote_qp);
    record.peer_rank =
        peer != nullptr ? peer->spec().space->rank() : cluster_.host_spec().rank_of_nic(peer_nic);
  }
  record.qp_number = qp.number();
  record.route = qp.route();
  record.route.source = qp.nic().id();  // The route of an unconnected QP has no source yet.
  record.first_doorbell = qp.nic().now();
  record.path = cluster_.fabric().path(record.route);
  record.path_route_version = cluster_.fabric().route_version();
}

void RunMonitor::fetched(const nic::QueuePair& qp, const nic::SendWqe& wqe) {
  count_wqe(qp, flow_bytes_of(wqe));
}

void RunMonitor::count_wqe(const nic::QueuePair& qp, std::uint64_t bytes) {
  QpRecord& record = record_of(qp);
  ++record.wqes;
  record.bytes += bytes;
}

void RunMonitor::completed(const nic::QueuePair& qp, const nic::Completion& completion) {
  last_activity_ = qp.nic().now();
  ++activity_count_;
  const bool has_failed = completion.syndrome != nic::Syndrome::kNone;
  if (has_failed) report_error_cqe(qp, completion);
  if (!completion.is_for_send_queue()) return;

  QpRecord& record = record_of(qp);
  if (record.first_error == nic::Syndrome::kNone) record.first_error = completion.syndrome;
  if (has_failed) return;
  record.last_completion = last_activity_;
  if (completion.wqe_opcode == nic::WqeOpcode::kWrite) record.last_write_completion = last_activity_;
  const std::uint64_t route_version = cluster_.fabric().route_version();
  if (record.path_route_version != route_version) {
    record.path_route_version = route_version;
    record.path = cluster_.fabric().path(record.route);
  }
}

void RunMonitor::report_error_cqe(const nic::QueuePair& qp, const nic::Completion& completion) {
  // A flushed WQE only shows that its QP is already in the error state, and errors are expected once the
  // process has exited.
  if (completion.syndrome == nic::Syndrome::kFlushed || qp.spec().space->has_process_exited()) return;
  check::Finding finding = check::explain_error(qp, completion);
  const check::TrackedQp* queue = ledger_ != nullptr ? ledger_->find_queue(qp) : nullptr;
  if (queue != nullptr) add_error_cause(*ledger_, *queue, finding);
  if (completion.syndrome == nic::Syndrome::kRetriesExceeded)
    stalls_.explain_missing_ack(record_of(qp), finding);
  findings_.report(std::move(finding));
}

void RunMonitor::cq_overrun(const nic::QueuePair& qp, std::uint32_t cq) {
  const auto& space = *qp.spec().space;
  // The CQ of an exited process is unmapped here, but on hardware its pages would still be pinned.
  if (space.has_process_exited()) return;
  findings_.report(
      {.rule = check::rule::kCqOverrun,
       .message =
           fmt::format("{}: CQ {:#x} is full or unmapped, so its QPs fail. Poll it sooner, or make it larger",
                       jobs_.describe_rank(space.owner(), space.rank(), space.pid()), cq),
       .rank = space.rank()});
}

void RunMonitor::on_fault(const gpu::ThreadLocation& thread, const gpu::Fault& fault) {
  findings_.report(
      check::explain_fault(thread.gpu, jobs_.describe_rank(thread.space_owner, thread.gpu), thread, fault));
}

void RunMonitor::on_problem(supervisor::Problem kind, std::uint32_t job, std::uint32_t rank, pid_t pid,
                            const std::string& message) {
  const std::string source = jobs_.describe_job(job, rank, pid);
  check::Finding finding{.rule = rule_for_problem(kind),
                         .message = source.empty() ? message : source + ": " + message};
  if (rank < cluster_.rank_count()) finding.rank = rank;
  findings_.report(std::move(finding));
}

}  // namespace verbatim::study
