// The rules of a send queue: its ring, its doorbell record and its doorbell.
#pragma once

#include "emu/check/data_rules.hpp"
#include "emu/check/ledger.hpp"

namespace verbatim::check {

class QueueRules {
 public:
  QueueRules(Ledger& ledger, DataRules& data) : ledger_(ledger), data_(data) {}

  void add(Queue& queue);
  void remove(Queue& queue);
  // Whether a thread's store is to the queue's ring or record, and then that store.
  static bool concerns(const Queue& queue, Location at, std::uint32_t size) {
    return in_ring(queue, at) || (at < queue.record + 4 && at + size > queue.record);
  }
  void stored(Queue& queue, Location at, const Store& store);
  // `control` is what the kernel stored.
  void rung_by_kernel(Queue& queue, const Site& site, std::uint64_t control);
  void rung_by_host(Queue& queue);
  void rung_in_vain(const Site& site, std::uint64_t control);
  void fetched(Queue& queue, const nic::SendWqe& wqe);
  // No kernel will ring again, so a doorbell that is still without its record stays so.
  void settle(Queue& queue);

 private:
  static bool in_ring(const Queue& queue, Location at) {
    return at - queue.ring < std::uint64_t{queue.qp->spec().send_blocks} * nic::kBasicBlock;
  }
  void store_to_slot(Queue& queue, std::uint32_t index, const Store& store);
  std::optional<Queue::Unpublished> find_unpublished(Queue& queue, nic::WqeIndex end, const Site& site);
  void report_unpublished(Queue& queue, const Site* doorbell);
  void check_scope(const Queue& queue, const Store& store, const Site& site);
  void announce(Queue& queue, nic::WqeIndex end, const Site& site, const SharedKnowledge& knowledge);
  void adopt(Queue& queue, const nic::SendWqe& wqe, const Site& announcer, const SharedKnowledge& knowledge);
  void report_flaw(Queue& queue, const nic::SendWqe& wqe, const Site& announcer);

  Ledger& ledger_;
  DataRules& data_;
  nic::SendWqe wqe_;
};

}  // namespace verbatim::check
