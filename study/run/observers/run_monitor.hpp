// The observer that every run has. It keeps a record of each QP that sends, and it turns errors of the NICs,
// the GPUs and the processes into findings. It also passes events on to the fault injector and the pcap
// writer.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "emu/machine/cluster.hpp"
#include "emu/supervisor/observer.hpp"
#include "study/run/observers/pcap_writer.hpp"
#include "study/run/observers/qp_record.hpp"
#include "study/run/results/finding_log.hpp"
#include "study/run/results/stall_reporter.hpp"
#include "study/run/setup/fault_injector.hpp"
#include "study/run/setup/job_labels.hpp"

namespace verbatim::check {
class Ledger;
}

namespace verbatim::study {

// The two QPs between which a packet travels.
struct PacketEndpoints {
  QpKey source;
  QpKey destination;
};

inline PacketEndpoints endpoints_of(const fabric::Packet& packet) {
  return {.source = make_qp_key(packet.route.source, packet.work.qp),
          .destination = make_qp_key(packet.route.destination, packet.rdma().destination_qp)};
}

// Returns how many bytes a WQE adds to its flow. Atomics, local operations and invalid WQEs add none.
std::uint64_t flow_bytes_of(const nic::SendWqe& wqe);

class RunMonitor final : public fabric::Observer,
                         public nic::Observer,
                         public gpu::Observer,
                         public supervisor::Observer {
 public:
  // Attaches the monitor to the cluster.
  RunMonitor(machine::Cluster& cluster, FaultInjector& faults, const JobLabels& jobs, FindingLog& findings,
             StallReporter& stalls);

  void set_pcap_writer(PcapWriter* writer);
  // Lets the monitor trace an error CQE to its cause, using the checker's record of queues and messages.
  void set_ledger(const check::Ledger* ledger) { ledger_ = ledger; }

  const JobLabels& jobs() const { return jobs_; }
  // Both return null for a QP that has no record. The second is for Verbatim's built-in workloads, whose
  // ranks each use one fixed NIC.
  const QpRecord* find_by_nic(fabric::HostId nic, std::uint32_t qp_number) const;
  const QpRecord* find_by_rank(std::uint32_t rank, std::uint32_t qp_number) const {
    return find_by_nic(cluster_.host_spec().nic_of_rank(rank), qp_number);
  }
  // Returns all records, sorted by NIC and QP number.
  std::vector<const QpRecord*> sorted_records() const;
  // Returns the number of doorbells and completions so far.
  std::uint64_t activity_count() const { return activity_count_; }
  // Returns the time of the last packet or completion.
  Time last_activity() const { return std::max(last_activity_, cluster_.fabric().counters().last_sent); }

  // PartitionLogs calls these three in place of the observer methods, because the WQE or the packet no longer
  // exists when it replays the event.
  void count_wqe(const nic::QueuePair& qp, std::uint64_t bytes);
  void count_drop(const fabric::Port& port, const PacketEndpoints& endpoints, fabric::DropReason reason);
  void count_ecn_mark(const PacketEndpoints& endpoints);

  bool wants_every_packet() const override { return pcap_writer_ != nullptr || faults_.is_counting_bytes(); }
  void sent(const fabric::Port& port, const fabric::Packet& packet) override;
  void delivered(const fabric::Port& port, const fabric::Packet& packet) override;
  void paused(const fabric::Port& port, unsigned priority, std::uint16_t quanta) override;
  void watchdog_fired(const fabric::Queue& queue) override;
  void deadlocked(std::span<const fabric::Queue> cycle) override;
  void dropped(const fabric::Port& port, const fabric::Packet& packet, fabric::DropReason reason) override;
  void marked(const fabric::Port& port, const fabric::Packet& packet) override;

  void doorbell(const nic::QueuePair& qp) override;
  void fetched(const nic::QueuePair& qp, const nic::SendWqe& wqe) override;
  void retransmitted(const nic::QueuePair& qp) override { ++record_of(qp).retransmits; }
  void cnp_received(const nic::QueuePair& qp) override;
  void completed(const nic::QueuePair& qp, const nic::Completion& completion) override;
  void cq_overrun(const nic::QueuePair& qp, std::uint32_t cq) override;

  void on_fault(const gpu::ThreadLocation& thread, const gpu::Fault& fault) override;
  void on_problem(supervisor::Problem kind, std::uint32_t job, std::uint32_t rank, pid_t pid,
                  const std::string& message) override;

 private:
  QpRecord& record_of(const nic::QueuePair& qp) { return records_[make_qp_key(qp.nic().id(), qp.number())]; }
  QpRecord* find_requester(const PacketEndpoints& endpoints);
  void initialize_record(QpRecord& record, const nic::QueuePair& qp);
  void report_error_cqe(const nic::QueuePair& qp, const nic::Completion& completion);

  machine::Cluster& cluster_;
  FaultInjector& faults_;
  const JobLabels& jobs_;
  FindingLog& findings_;
  StallReporter& stalls_;
  PcapWriter* pcap_writer_ = nullptr;
  const check::Ledger* ledger_ = nullptr;
  std::unordered_map<QpKey, QpRecord> records_;
  Time last_activity_{};
  std::uint64_t activity_count_ = 0;
};

}  // namespace verbatim::study
