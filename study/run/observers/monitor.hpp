// Observes a run: keeps a record of each QP that sends, and turns what goes wrong into findings.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "emu/check/finding.hpp"
#include "emu/machine/cluster.hpp"
#include "emu/supervisor/device_users.hpp"
#include "emu/supervisor/observer.hpp"
#include "study/run/observers/capture.hpp"
#include "study/run/setup/faults.hpp"

namespace verbatim::check {
class Ledger;
}

namespace verbatim::study {

// Who a job is: a launched process and its descendants.
struct JobLabel {
  std::string workload;                // or the names of several
  std::optional<std::size_t> command;  // the workload's index, unless the job is a built-in rank
  std::string program{};               // that was launched, which may be a wrapper such as sh
};

struct QpRecord {
  std::uint32_t owner = 0;
  std::uint32_t rank = 0;
  std::optional<std::uint32_t> peer_rank;
  std::uint32_t qp = 0;
  fabric::Route route;
  Time first_doorbell{};
  std::optional<Time> last_completion;
  std::optional<Time> last_write_completion;
  nic::Syndrome error = nic::Syndrome::kNone;  // the first
  std::uint64_t bytes = 0;
  std::uint64_t wqes = 0;
  std::uint64_t doorbells = 0;
  std::uint64_t retransmits = 0;
  std::uint64_t cnps = 0;
  std::uint64_t drops = 0;
  fabric::NodeId last_drop_at = 0;
  fabric::DropReason last_drop{};
  std::uint64_t marks = 0;
  std::vector<fabric::NodeId> path;  // the last on which it completed something
  std::uint64_t path_as_of = 0;
};

class Monitor final : public fabric::Observer,
                      public nic::Observer,
                      public gpu::Observer,
                      public supervisor::Observer {
 public:
  Monitor(machine::Cluster& cluster, const fabric::Topology& topology, Faults& faults);

  // The two QPs between which a packet travels.
  struct Ends {
    explicit Ends(const fabric::Packet& packet)
        : Ends(packet.route.source, packet.work.qp, packet.route.destination, packet.rdma().destination_qp) {}
    Ends(fabric::HostId from, std::uint32_t from_qp, fabric::HostId to, std::uint32_t to_qp)
        : source(key(from, from_qp)), destination(key(to, to_qp)) {}
    std::uint64_t source;
    std::uint64_t destination;
  };

  void set_capture(Capture* capture) {
    capture_ = capture;
    cluster_.observe(this, this, this);
  }
  void set_ledger(const check::Ledger* ledger) { ledger_ = ledger; }
  void set_users(const supervisor::DeviceUsers* users) { users_ = users; }

  // In order of job number.
  void add_job(JobLabel label) { jobs_.push_back(std::move(label)); }
  const JobLabel* job(std::uint32_t number) const { return number < jobs_.size() ? &jobs_[number] : nullptr; }
  // Its workload, and the programs behind a wrapper: that of `pid`, if one is given.
  std::string name(std::uint32_t job, std::uint32_t rank, pid_t pid = 0) const;
  std::string who(std::uint32_t job, std::uint32_t rank, pid_t pid = 0) const;

  // Stamps it with the time. Repeats are only counted.
  void report(check::Finding finding);
  const std::vector<check::Finding>& findings() const { return findings_; }

  // Reports deadlocks, and the queues behind each stuck receiver.
  void look_for_stalls();
  // Reports what in the fabric has stopped a built-in flow, if anything has.
  void explain_unfinished(std::uint32_t rank, std::uint32_t qp);

  // On the NIC that a built-in rank uses.
  const QpRecord* find(std::uint32_t rank, std::uint32_t qp) const {
    return find_on(cluster_.host().nic_of_rank(rank), qp);
  }
  const QpRecord* find_on(fabric::HostId nic, std::uint32_t qp) const;
  std::vector<const QpRecord*> records() const;
  // Rises with each doorbell and each completion.
  std::uint64_t work_count() const { return work_count_; }
  // The last packet or completion.
  Time last_activity() const { return std::max(last_activity_, cluster_.fabric().counters().last_sent); }

  static std::uint64_t payload_of(const nic::SendWqe& wqe);
  void count_wqe(const nic::QueuePair& qp, std::uint64_t bytes);
  void count_drop(const fabric::Port& port, const Ends& ends, fabric::DropReason reason);
  void count_mark(const Ends& ends);

  bool follows_packets() const override { return capture_ != nullptr || faults_.count_bytes(); }
  void sent(const fabric::Port& port, const fabric::Packet& packet) override;
  void delivered(const fabric::Port& port, const fabric::Packet& packet) override;
  void paused(const fabric::Port& port, unsigned priority, std::uint16_t quanta) override;
  void stormed(const fabric::Queue& queue) override;
  void deadlocked(std::span<const fabric::Queue> cycle) override;
  void dropped(const fabric::Port& port, const fabric::Packet& packet, fabric::DropReason reason) override;
  void marked(const fabric::Port& port, const fabric::Packet& packet) override;
  void doorbell(const nic::QueuePair& qp) override;
  void fetched(const nic::QueuePair& qp, const nic::SendWqe& wqe) override;
  void retransmitted(const nic::QueuePair& qp) override { ++record(qp).retransmits; }
  void cnp_received(const nic::QueuePair& qp) override;
  void completed(const nic::QueuePair& qp, const nic::Completion& completion) override;
  void cq_overrun(const nic::QueuePair& qp, std::uint32_t cq) override;
  void faulted(const gpu::ThreadPlace& place, const gpu::Fault& fault) override;
  void problem(supervisor::Problem kind, std::uint32_t job, std::uint32_t rank, pid_t pid,
               const std::string& message) override;

 private:
  static std::uint64_t key(fabric::HostId host, std::uint32_t qp) { return std::uint64_t{host} << 32 | qp; }
  QpRecord& record(const nic::QueuePair& qp) { return records_[key(qp.nic().id(), qp.number())]; }
  QpRecord* sender_of(const Ends& ends);
  void report_once(check::Finding finding);
  void explain_silence(const QpRecord& entry, check::Finding& finding);
  std::vector<std::string> stalls_on(const fabric::Route& route);

  machine::Cluster& cluster_;
  Faults& faults_;
  const fabric::Topology& topology_;
  Capture* capture_ = nullptr;
  const check::Ledger* ledger_ = nullptr;
  const supervisor::DeviceUsers* users_ = nullptr;
  std::vector<JobLabel> jobs_;
  std::unordered_map<std::uint64_t, QpRecord> records_;
  std::vector<check::Finding> findings_;
  std::map<std::string_view, std::vector<std::size_t>> findings_by_rule_;
  std::set<std::string> reported_;
  Time last_activity_{};
  std::uint64_t work_count_ = 0;
};

}  // namespace verbatim::study
