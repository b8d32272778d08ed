// The rules about a send queue's ring, doorbell record and doorbell: unfenced-wqe, gpu-scope-fence, bad-wqe,
// record-mismatch and slot-overwritten. A correct poster writes the WQE, fences, writes the doorbell record,
// fences again, and rings the doorbell. This class also creates a Message for each WQE that is posted. A WQE
// counts as posted once the doorbell record or a doorbell covers it.
#pragma once

#include "emu/check/rules/data_rules.hpp"
#include "emu/check/state/ledger.hpp"

namespace verbatim::check {

// A kernel's store to a doorbell register.
struct KernelDoorbell {
  Site site;
  std::uint64_t value;  // in the format of the first 8 bytes of a WQE's control segment
};

class QueueRules {
 public:
  QueueRules(Ledger& ledger, DataRules& data_rules) : ledger_(ledger), data_rules_(data_rules) {}

  // Start and stop watching the pages that hold the QP's send ring and doorbell record.
  void add(TrackedQp& queue);
  void remove(TrackedQp& queue);

  // Whether a store of `size` bytes starts in the QP's send ring, or touches the send counter of its doorbell
  // record. A Location is an address in shadow memory.
  static bool is_in_ring_or_record(const TrackedQp& queue, Location location, std::uint32_t size) {
    const bool overlaps_record =
        location < queue.record_location + kRecordCounterBytes && location + size > queue.record_location;
    return is_in_ring(queue, location) || overlaps_record;
  }
  // A GPU thread has stored to the QP's send ring or doorbell record.
  void on_store(TrackedQp& queue, Location location, const QueueStore& store);
  void on_kernel_doorbell(TrackedQp& queue, const KernelDoorbell& doorbell);
  void on_host_doorbell(TrackedQp& queue);
  void on_fetch(TrackedQp& queue, const nic::SendWqe& wqe);

  // Reports a doorbell that the NIC could not match with any QP.
  void report_ignored_doorbell(const KernelDoorbell& doorbell);
  // Reports the two mistakes that are held back until the QP's next doorbell. One is a doorbell that rang
  // before the NIC could see a doorbell record that covers its WQEs, which is harmless if another doorbell
  // follows. The other is a doorbell record that covers a WQE whose stores were not fenced. Call this when no
  // kernel will ring again.
  void report_deferred_findings(TrackedQp& queue);

 private:
  // A doorbell record holds two big-endian counters: first the receive queue's, and then the send queue's.
  static constexpr std::uint32_t kRecordCounterBytes = 4;

  static memory::Address send_counter_address(const TrackedQp& queue) {
    return queue.qp->spec().doorbell_record + kRecordCounterBytes;
  }
  static std::uint64_t ring_bytes(const TrackedQp& queue) {
    return std::uint64_t{queue.qp->spec().send_blocks} * nic::kBasicBlockBytes;
  }
  static bool is_in_ring(const TrackedQp& queue, Location location) {
    return location >= queue.ring_location && location < queue.ring_location + ring_bytes(queue);
  }
  // Returns the counter's value. If the record cannot be read, returns `queue.posted_end`, as if nothing new
  // had been posted.
  static nic::WqeIndex read_doorbell_record(const TrackedQp& queue,
                                            nic::DoorbellCounter counter = nic::DoorbellCounter::kSend);

  // These track the queue's state, in queue_rules.cpp. `poster` is the thread or host code that has advanced
  // the doorbell record or rung the doorbell, and `end` is the index after the last WQE that this covers.
  void on_slot_store(TrackedQp& queue, std::uint32_t slot_number, const QueueStore& store);
  void on_record_store(TrackedQp& queue, const QueueStore& store);
  void remember_unfenced_wqe(TrackedQp& queue, nic::WqeIndex end, const Site& poster);
  void post_until(TrackedQp& queue, nic::WqeIndex end, const Site& poster, const SharedClock& clock);
  void post(TrackedQp& queue, const nic::SendWqe& wqe, const Site& poster, const SharedClock& clock);

  // These word the findings, in queue_findings.cpp.
  static std::string remedy_for_stale_record(const TrackedQp& queue, nic::WqeIndex expected);
  void check_fence_scope(const TrackedQp& queue, const QueueStore& store, const Site& poster);
  // `doorbell_site` is null unless a kernel is ringing the doorbell now.
  void report_unfenced_wqe(TrackedQp& queue, const Site* doorbell_site);
  void report_overwritten_slot(const TrackedQp& queue, std::uint32_t slot_number, const Site& site);
  void report_doorbell_behind_record(const TrackedQp& queue, const Site& site, nic::WqeIndex doorbell_end,
                                     nic::WqeIndex record);
  void report_malformed_wqe(TrackedQp& queue, const nic::SendWqe& wqe, const Site& poster);

  Ledger& ledger_;
  DataRules& data_rules_;
  nic::SendWqe scratch_wqe_;  // kept so that decoding a WQE does not allocate
};

}  // namespace verbatim::check
