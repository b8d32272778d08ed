// The rules about a send queue's ring, doorbell record and doorbell: unfenced-wqe, gpu-scope-fence, bad-wqe,
// record-mismatch and slot-overwritten. A correct poster writes the WQE, fences, writes the doorbell record,
// fences again, and rings the doorbell. This class also creates a Message for each WQE that is posted.
#pragma once

#include "emu/check/data_rules.hpp"
#include "emu/check/ledger.hpp"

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
  void add(Queue& queue);
  void remove(Queue& queue);

  static bool is_in_ring_or_record(const Queue& queue, Location location, std::uint32_t size) {
    const bool overlaps_record =
        location < queue.record_location + kRecordCounterBytes && location + size > queue.record_location;
    return is_in_ring(queue, location) || overlaps_record;
  }
  // A GPU thread has stored to the QP's send ring or doorbell record.
  void on_store(Queue& queue, Location location, const QueueStore& store);
  void on_kernel_doorbell(Queue& queue, const KernelDoorbell& doorbell);
  void on_host_doorbell(Queue& queue);
  void on_fetch(Queue& queue, const nic::SendWqe& wqe);

  // Reports a doorbell that the NIC could not match with any QP.
  void report_ignored_doorbell(const KernelDoorbell& doorbell);
  // Reports what a later doorbell could still have put right. Call this when no kernel will ring again.
  void report_pending(Queue& queue);

 private:
  // A doorbell record holds two big-endian counters: first the receive queue's, and then the send queue's.
  static constexpr std::uint32_t kRecordCounterBytes = 4;

  static memory::Address send_counter_address(const Queue& queue) {
    return queue.qp->spec().doorbell_record + kRecordCounterBytes;
  }
  static std::uint64_t ring_bytes(const Queue& queue) {
    return std::uint64_t{queue.qp->spec().send_blocks} * nic::kBasicBlock;
  }
  static bool is_in_ring(const Queue& queue, Location location) {
    return location - queue.ring_location < ring_bytes(queue);
  }
  static nic::WqeIndex read_doorbell_record(const Queue& queue, nic::Record counter = nic::Record::kSend);

  // Following the queue, in queue_rules.cpp. `end` is the index after the last WQE that `poster` covers.
  void on_slot_store(Queue& queue, std::uint32_t slot_number, const QueueStore& store);
  void on_record_store(Queue& queue, const QueueStore& store);
  void find_unfenced_wqe(Queue& queue, nic::WqeIndex end, const Site& poster);
  void post_until(Queue& queue, nic::WqeIndex end, const Site& poster, const SharedClock& clock);
  void post(Queue& queue, const nic::SendWqe& wqe, const Site& poster, const SharedClock& clock);

  // Wording the findings, in queue_findings.cpp.
  static std::string remedy_for_stale_record(const Queue& queue, nic::WqeIndex expected);
  void check_fence_scope(const Queue& queue, const QueueStore& store, const Site& poster);
  // `doorbell_site` is null unless a kernel is ringing the doorbell now.
  void report_unfenced_wqe(Queue& queue, const Site* doorbell_site);
  void report_overwritten_slot(const Queue& queue, std::uint32_t slot_number, const Site& site);
  void report_doorbell_behind_record(const Queue& queue, const Site& site, nic::WqeIndex doorbell_end,
                                     nic::WqeIndex record);
  void report_malformed_wqe(Queue& queue, const nic::SendWqe& wqe, const Site& poster);

  Ledger& ledger_;
  DataRules& data_rules_;
  nic::SendWqe scratch_wqe_;  // kept so that decoding a WQE does not allocate
};

}  // namespace verbatim::check
