// What the checker records about each process, QP and posted WQE. The Ledger owns these records, and the
// rules update them. "Published" is defined in fence_tracker.hpp, and "knows of", Tick and Agent in
// vector_clock.hpp. A signal is an atomic or a short write that tells its reader that earlier writes have
// arrived.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "emu/check/state/fence_tracker.hpp"
#include "emu/check/state/shadow_memory.hpp"
#include "emu/nic/nic.hpp"

namespace verbatim::check {

// A process that has created a QP or launched a kernel.
struct TrackedProcess {
  Agent agent;
  std::uint32_t rank;
  const memory::AddressSpace* space;  // null after the process has exited
  SharedClock clock{};                // one clock for all its threads
  Tick last_launch_tick = 0;
  std::uint32_t running_kernels = 0;  // how many are running now
  FenceTracker fences{};
  std::vector<TrackedQp*> queues{};    // its QPs that have not been destroyed
  std::optional<bool> uses_nvshmem{};  // looked up when it is first needed
};

// The largest part of an RDMA write whose bytes become visible in order. Each value promises less than the
// one before it.
enum class OrderingUnit : std::uint8_t {
  kMessage,    // the whole write
  kPcieWrite,  // 128 bytes, because the key has relaxed ordering
  kLoad,       // one load of at most 16 bytes, because the packets may take different paths
};

// A posted send WQE. A WQE counts as posted as soon as a doorbell record or a doorbell covers it.
struct Message {
  TrackedQp* queue;
  Tick tick;  // when it was posted
  Site site;  // who wrote the WQE
  SharedClock poster_clock;
  nic::WqeIndex index;
  nic::WqeOpcode opcode;
  bool is_signaled;
  std::uint32_t length;
  std::uint32_t rkey;
  memory::Address remote_address;
  nic::Segment first_segment;
  std::shared_ptr<const void> queue_keep_alive;  // a copy of `queue->keep_alive`

  // When the data reached the responder, or for a read when the CQE was written. It is 0 until then.
  Tick arrival_tick = 0;
  bool is_completed = false;
  // The message is a signal through a key with relaxed ordering, so it may have overtaken earlier writes.
  bool is_relaxed_signal = false;
  // A process has read this relaxed signal. No clock records that, since it implies nothing about earlier
  // messages of the QP.
  bool was_relaxed_signal_read = false;
  // For a signal through NVSHMEM's relaxed-ordering key: the tick of the write that it may have overtaken.
  Tick overtakable_write_tick = 0;
  OrderingUnit ordering_unit = OrderingUnit::kMessage;
  // The address after the last payload byte that the receiver polled before it knew of the message in any
  // other way, or 0 if it polled none.
  memory::Address polled_end = 0;

  bool has_arrived() const { return arrival_tick != 0; }
};

// A GPU thread's store to a WQE or a doorbell record.
struct QueueStore {
  std::shared_ptr<const StoreBatch> batch;
  Site site;
};

// A QP of a tracked process. Most of the record is about its send queue.
struct TrackedQp {
  // One 64-byte basic block of the send ring.
  struct Slot {
    std::shared_ptr<Message> message;  // the last WQE that was posted in the slot
    std::optional<Site> writer;        // who has begun to write the next WQE there
    std::vector<QueueStore> stores;    // to that next WQE
  };
  // A doorbell that rang before a published doorbell record covered its WQEs. It is harmless if another
  // follows.
  struct EarlyDoorbell {
    nic::WqeIndex end;  // the index after its last WQE
    Site site;
    Time time;
  };
  // A WQE that was posted while one of the stores to it was still unpublished.
  struct UnfencedWqe {
    nic::WqeIndex index;
    QueueStore store;
    Site poster;
  };
  // An error completion other than a flush.
  struct Failure {
    Time time;
    nic::Completion completion;
    std::shared_ptr<Message> message;  // null for a receive
  };
  // Some process has known of all messages up to `message_tick` since `known_since`.
  struct FirstKnown {
    Tick message_tick;
    Tick known_since;
  };

  Agent agent;
  TrackedProcess* process;
  const nic::QueuePair* qp;  // null after the QP has been destroyed or reset
  std::uint32_t number;
  // Each of the QP's messages holds a copy. The ledger keeps this record while any copy exists.
  std::shared_ptr<const void> keep_alive = std::make_shared<char>();
  Time destroyed_at{};
  std::optional<std::uint32_t> peer_rank{};
  std::optional<Failure> failure{};
  std::string undelivered_wqe{};  // describes the last WQE, if it had not arrived when the QP was destroyed

  // The state of QueueRules.
  Location ring_location = 0;
  Location record_location = 0;  // of the doorbell record's send counter
  std::vector<Slot> slots{};
  nic::WqeIndex posted_end{};        // the index after the last posted WQE
  nic::WqeIndex published_record{};  // the doorbell record's latest value that is known to be published
  QueueStore record_store{};         // the last store to the doorbell record
  std::optional<EarlyDoorbell> early_doorbell{};
  std::optional<UnfencedWqe> unfenced_wqe{};  // found, but not yet reported
  SharedClock host_doorbell_clock{};          // as of the last doorbell that host code rang
  std::shared_ptr<Message> last_message{};

  // The state of the connection rules.
  std::optional<fabric::HostId> checked_destination{};
  bool are_attributes_checked = false;

  // The state of DataRules.
  bool has_sent_relaxed_signal = false;
  Tick last_write_tick = 0;                        // of the last RDMA write that has reached the responder
  const TrackedProcess* payload_poller = nullptr;  // the process that polls flags inside this QP's payloads
  Tick poller_signaled_tick = 0;   // of the last message that the poller knows of by a signal or a CQE
  SharedClock responder_clock{};   // what responders knew when they executed this QP's requests
  SharedClock dependency_clock{};  // what it has waited for: CQEs, by WAIT WQEs, and posted receives
  SharedClock receive_clock{};     // what a reader of its receive CQEs learns
  std::vector<std::uint32_t> awaited_cqs{};  // the CQs that its WAIT WQEs name
  std::deque<FirstKnown> first_known{};      // sorted by either of its ticks

  // Allocates the slots on first use, so a QP that never sends has none. The QP must still exist.
  Slot& slot(nic::WqeIndex index) {
    slots.resize(qp->spec().send_blocks);
    return slots[slot_number(index)];
  }
  // The number of slots is a power of two.
  std::size_t slot_number(nic::WqeIndex index) const { return index.value() & (slots.size() - 1); }
  // Returns null if the WQE has not been posted, or if a later WQE has reused its slot.
  std::shared_ptr<Message> find_message(nic::WqeIndex index) const {
    if (slots.empty()) return nullptr;
    const std::shared_ptr<Message>& latest = slots[slot_number(index)].message;
    return latest && latest->index == index ? latest : nullptr;
  }
};

}  // namespace verbatim::check
