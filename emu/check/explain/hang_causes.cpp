#include "emu/check/explain/hang_causes.hpp"

#include <endian.h>
#include <fmt/core.h>

#include <set>

namespace verbatim::check {
namespace {

// Causes are sorted by the time at which they happened. An unposted WQE and a missing CQE are states with no
// such time, so they get keys that sort last, in that order.
using CausesByTime = std::multimap<Time, HangCause>;
constexpr Time kUnpostedWqeOrder = kNever - 2ns;
constexpr Time kMissingCqeOrder = kNever - 1ns;

void add_failures(CausesByTime& causes, const Ledger& ledger, const TrackedQp& queue, bool has_hung) {
  const std::uint32_t rank = queue.process->rank;
  if (const auto& failure = queue.failure) {
    const std::string subject = failure->message ? ledger.describe(*failure->message) + ","
                                                 : fmt::format("a receive of QP {:#x}", queue.number);
    const std::string text = fmt::format(
        "{} completed with {}, so the QP has stopped. A wait loop must also end when it finds an error CQE",
        subject, name(failure->completion.syndrome));
    causes.emplace(
        failure->time,
        HangCause{.rank = rank, .description = text, .is_conclusive = has_hung || queue.qp != nullptr});
  }
  if (!queue.undelivered_wqe.empty()) {
    const std::string text =
        queue.undelivered_wqe +
        ", had not arrived when its QP was destroyed, and a destroyed QP cannot retransmit a "
        "lost packet. Wait for the completion before destroying the QP";
    causes.emplace(queue.destroyed_at,
                   HangCause{.rank = rank, .description = text, .receiver_rank = queue.peer_rank});
  }
}

void add_send_queue_state(CausesByTime& causes, const Ledger& ledger, const TrackedQp& queue) {
  const std::uint32_t rank = queue.process->rank;
  std::optional<Site> unposted_writer;
  if (!queue.slots.empty()) unposted_writer = queue.slots[queue.slot_number(queue.posted_end)].writer;
  if (unposted_writer) {
    const std::string text = fmt::format(
        "WQE {} of QP {:#x} was written by {}, but the doorbell record was never advanced past it. Update "
        "the record and ring the doorbell, or notify the CPU proxy",
        queue.posted_end.value(), queue.number, ledger.sites.describe(*unposted_writer));
    causes.emplace(kUnpostedWqeOrder, HangCause{.rank = rank, .description = text, .is_conclusive = true});
    return;
  }
  if (!queue.last_message) return;
  const Message& last = *queue.last_message;
  const auto add_missing_cqe = [&](const char* reason) {
    causes.emplace(kMissingCqeOrder, HangCause{.rank = rank, .description = ledger.describe(last) + reason});
  };
  const bool is_busy = queue.qp->has_work_in_flight();
  if (is_busy && is_send(last.opcode)) {
    add_missing_cqe(", has not completed. A send cannot complete until the peer posts a receive");
  } else if (!is_busy && !last.is_signaled) {
    add_missing_cqe(
        ", is the last WQE of its queue and is unsignaled, so no CQE will come. Request a completion for the "
        "WQE that you wait for");
  }
}

// Looks for a program that sleeps on a completion event while the CQ already holds entries.
void add_unpolled_cqes(CausesByTime& causes, const TrackedQp& queue, std::uint32_t cq_number) {
  constexpr std::uint32_t kConsumerIndexMask = 0xffffff;  // a CQ's doorbell record counts in 24 bits
  const nic::CompletionQueue& cq = queue.qp->nic().cq(cq_number);
  std::uint32_t consumer_index = 0;
  if (!cq.spec().notifies || !cq.space()->load(cq.spec().doorbell_record, consumer_index)) return;
  const std::uint32_t unpolled = (cq.produced() - be32toh(consumer_index)) & kConsumerIndexMask;
  if (unpolled == 0) return;
  const std::string text = fmt::format(
      "CQ {:#x} holds {} CQE(s) that nobody has polled. A CQ raises only one event each time it is armed. "
      "Before sleeping, arm the CQ again and then poll it until it is empty",
      cq_number, unpolled);
  causes.emplace(kMissingCqeOrder, HangCause{.rank = queue.process->rank, .description = text});
}

std::set<std::uint32_t> cq_numbers_of(const nic::QpSpec& spec) {
  std::set<std::uint32_t> numbers;
  if (spec.send_blocks > 0 && spec.send_cq != 0) numbers.insert(spec.send_cq);
  if (spec.can_receive() && spec.receive_cq != 0) numbers.insert(spec.receive_cq);
  return numbers;
}

}  // namespace

std::vector<HangCause> find_hang_causes(Ledger& ledger, bool has_hung) {
  CausesByTime causes;
  for (const TrackedQp& queue : ledger.queues()) {
    add_failures(causes, ledger, queue, has_hung);
    if (queue.qp == nullptr || queue.failure) continue;
    add_send_queue_state(causes, ledger, queue);
    for (const std::uint32_t cq_number : cq_numbers_of(queue.qp->spec()))
      add_unpolled_cqes(causes, queue, cq_number);
  }
  std::vector<HangCause> sorted;
  for (auto& [time, cause] : causes) sorted.push_back(std::move(cause));
  return sorted;
}

std::vector<HangCause> find_missing_doorbells(const std::vector<const nic::Nic*>& nics) {
  std::vector<HangCause> causes;
  for (const nic::Nic* nic : nics) {
    for (const nic::QueuePair* qp : nic->qps()) {
      if (qp->has_work_in_flight()) continue;
      const std::uint32_t blocks = qp->unannounced_blocks();
      if (blocks == 0) continue;
      const std::string text = fmt::format(
          "the doorbell record of QP {:#x} counts {} WQE block(s) for which no doorbell rang. Ring the "
          "doorbell after updating the record",
          qp->number(), blocks);
      causes.push_back({.rank = qp->spec().space->rank(), .description = text, .is_conclusive = true});
    }
  }
  return causes;
}

}  // namespace verbatim::check
