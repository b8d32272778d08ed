// Implements --record: records the messages that processes post, so that a `replay` workload can repeat them
// on another fabric.
//
// Each message is stored with its conditions: the arrivals and completions that its process knew of when it
// rang the doorbell. While a kernel runs, these are the ones that the checker has seen the process poll. The
// loads of a host thread cannot be observed, so while no kernel runs, everything that had arrived or
// completed counts.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "emu/check/state/ledger.hpp"
#include "emu/machine/cluster.hpp"
#include "workloads/recording.hpp"

namespace verbatim::study {

class TrafficRecorder final : public nic::Observer {
 public:
  TrafficRecorder(const machine::Cluster& cluster, const check::Ledger& ledger)
      : cluster_(cluster), ledger_(ledger) {}

  // Returns the recording. Appends a note if any WQE could not be recorded.
  workloads::Recording finish(std::vector<std::string>& notes);

  void doorbell(const nic::QueuePair& qp) override;
  void fetched(const nic::QueuePair& qp, const nic::SendWqe& wqe) override;
  void executing(const nic::QueuePair& qp, const fabric::Packet& request, const nic::ScatterList* receive,
                 std::uint64_t offset) override;
  void completed(const nic::QueuePair& qp, const nic::Completion& completion) override;

 private:
  using Recording = workloads::Recording;

  // A connection is the traffic from one QP to one remote QP.
  struct ConnectionKey {
    check::Agent sender;
    fabric::HostId remote_nic;
    std::uint32_t remote_qp;
    auto operator<=>(const ConnectionKey&) const = default;
  };
  struct PostedMessage {
    std::uint32_t connection;
    std::uint32_t number;  // The first message of a connection is number 1.
    std::shared_ptr<const check::Message> checker_state;
  };
  // One doorbell, with the messages that it announced.
  struct Batch {
    std::uint32_t rank;
    Time doorbell_time;
    Time last_condition_time{};
    std::vector<Recording::Condition> conditions{};
    std::vector<Recording::Message> messages{};
  };
  // A batch whose WQEs the NIC may not all have fetched yet.
  struct OpenBatch {
    std::size_t index;  // An index into `batches_`.
    nic::WqeIndex end;  // The index after the batch's last WQE.
  };
  struct SendQueueState {
    std::deque<OpenBatch> open_batches;
    std::unordered_map<std::uint16_t, PostedMessage> message_by_wqe_index;
    std::optional<PostedMessage> last_message;
  };

  // An event is the arrival of a message at its destination, or its completion at its source.
  enum class EventKind : std::uint8_t { kArrival, kCompletion };
  struct EventSource {
    std::uint32_t connection;
    EventKind kind;
    auto operator<=>(const EventSource&) const = default;
  };
  struct Event {
    Time time;
    PostedMessage posted;
  };
  // The events at one rank that are not yet a condition of any batch.
  using PendingEvents = std::map<EventSource, std::deque<Event>>;

  void move_known_events_to_conditions(const check::TrackedProcess& process, Batch& batch);
  // Returns nothing if the WQE's destination is not one emulated NIC.
  std::optional<std::uint32_t> find_or_add_connection(const check::TrackedQp& queue, const nic::SendWqe& wqe);
  void add_event(const check::TrackedQp* queue, nic::WqeIndex index, EventKind kind);

  const machine::Cluster& cluster_;
  const check::Ledger& ledger_;
  Recording recording_;
  std::map<ConnectionKey, std::uint32_t> connection_indexes_;
  std::vector<std::uint32_t> message_counts_;  // Has one entry for each connection.
  std::deque<Batch> batches_;
  std::unordered_map<check::Agent, SendQueueState> send_queues_;
  std::unordered_map<std::uint32_t, PendingEvents> pending_events_by_rank_;
  std::uint64_t skipped_wqes_ = 0;
};

}  // namespace verbatim::study
