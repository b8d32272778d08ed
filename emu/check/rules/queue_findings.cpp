// The part of QueueRules that words its findings, and works out the likely mistake behind each. A store is
// "published" once a fence has made it visible to the NIC (state/fence_tracker.hpp).
#include <endian.h>
#include <fmt/core.h>

#include "emu/check/rules/queue_rules.hpp"

namespace verbatim::check {
namespace {

// Whether the WQE's control segment names an index that uses the same slot in another lap of the ring.
bool is_from_other_lap(const TrackedQp& queue, const nic::SendWqe& wqe) {
  const std::int32_t index_error = wqe.stated_index - wqe.index;
  const auto depth = static_cast<std::int32_t>(queue.slots.size());
  return wqe.stated_qp == queue.number && index_error != 0 && index_error % depth == 0;
}

// Says what is wrong with the WQE's control segment, if its index, QP number or opcode modifier is wrong.
std::optional<std::string> describe_bad_control_segment(const TrackedQp& queue, const nic::SendWqe& wqe,
                                                        bool was_written_by_kernel) {
  if (wqe.stated_qp == 0 && !was_written_by_kernel) return "its slot has never been written";
  if (is_from_other_lap(queue, wqe)) {
    return fmt::format(
        "its control segment has index {}, from an earlier lap of the ring. Either the WQE is stale, or its "
        "index was masked to the ring's size",
        wqe.stated_index.value());
  }
  if (wqe.stated_qp != queue.number || wqe.stated_index != wqe.index)
    return fmt::format("its control segment has index {} and QP number {:#x}", wqe.stated_index.value(),
                       wqe.stated_qp);
  if (wqe.modifier != 0 && !is_masked(wqe.opcode)) {
    return fmt::format(
        "its opcode modifier is {:#x}. A WQE index of more than 16 bits overflows into that field, so mask "
        "the index to 16 bits",
        wqe.modifier);
  }
  return std::nullopt;
}

}  // namespace

void QueueRules::check_fence_scope(const TrackedQp& queue, const QueueStore& store, const Site& poster) {
  if (queue.process->fences.has_system_fence_after(*store.batch)) return;
  // The rule is off by default, because NVIDIA's own libraries fence at GPU scope. But the NIC does not read
  // host memory through the GPU's cache, so for a ring in host memory the rule gives a warning.
  const bool is_ring_in_host_memory = Ledger::is_in_process_memory(queue.ring_location);
  ledger_.report(warning_if(rule::kGpuScopeFence, is_ring_in_host_memory), poster, [&] {
    return FindingText{
        .action =
            fmt::format("posts to QP {:#x}, but a store to the WQE or the doorbell record was fenced at GPU "
                        "scope only",
                        queue.number),
        .details = {"the store was made by " + ledger_.sites.describe(store.site)},
        .remedy = "fence at system scope, with __threadfence_system() or fence.sys"};
  });
}

void QueueRules::report_unfenced_wqe(TrackedQp& queue, const Site* doorbell_site) {
  const std::optional<TrackedQp::UnfencedWqe> wqe = std::exchange(queue.unfenced_wqe, {});
  if (!wqe) return;
  // If the store has been published by now, then only the doorbell record came too early.
  const StoreBatch& batch = *wqe->store.batch;
  const bool is_doorbell_early = doorbell_site != nullptr && !batch.is_published();
  ledger_.report(rule::kUnfencedWqe, is_doorbell_early ? *doorbell_site : wqe->poster, wqe->store.site, [&] {
    std::string writer = "the WQE was written by " + ledger_.sites.describe(wqe->store.site);
    if (is_doorbell_early) {
      writer += batch.is_in_block_pool ? ", and only a barrier or a fence of block scope followed"
                                       : ", and no fence followed";
    }
    const std::shared_ptr<Message> message = queue.find_message(wqe->index);
    return FindingText{
        .action =
            fmt::format("{} WQE {} of QP {:#x} before a fence has made that WQE visible to the NIC",
                        is_doorbell_early ? "rings the doorbell for" : "advances the doorbell record past",
                        wqe->index.value(), queue.number),
        .details = {message ? "the request is " + ledger_.describe(*message) : "", writer},
        .remedy =
            "the NIC may fetch a partly written WQE. Before the doorbell record or the doorbell covers a "
            "WQE, its writer must fence at GPU scope, or pass a barrier with a thread of the same block "
            "that then does so"};
  });
}

void QueueRules::report_overwritten_slot(const TrackedQp& queue, std::uint32_t slot_number,
                                         const Site& site) {
  const Message& old_message = *queue.slots[slot_number].message;
  ledger_.report(rule::kSlotOverwritten, site, old_message.site, [&] {
    return FindingText{
        .action =
            fmt::format("stores to slot {} of a send queue with {} slots, but the WQE in that slot has not "
                        "completed",
                        slot_number, queue.slots.size()),
        .details = {"the slot holds " + ledger_.describe(old_message)},
        .remedy =
            "the NIC reads a WQE some time after the doorbell, and again if it retransmits. Wait for a "
            "completion that frees the slot, or make the queue deeper"};
  });
}

void QueueRules::report_doorbell_behind_record(const TrackedQp& queue, const Site& site,
                                               nic::WqeIndex doorbell_end, nic::WqeIndex record) {
  ledger_.report(always_warning(rule::kRecordMismatch), site, queue.record_store.site, [&] {
    return FindingText{.action = fmt::format(
                           "rings the doorbell of QP {:#x} with index {}, after storing {} to the doorbell "
                           "record",
                           queue.number, doorbell_end.value(), record.value()),
                       .remedy = "ring the doorbell with the first 8 bytes of the last WQE"};
  });
}

void QueueRules::report_ignored_doorbell(const KernelDoorbell& doorbell) {
  ledger_.report(rule::kRecordMismatch, doorbell.site, [&] {
    // The doorbell's second word is the control segment's qpn_ds: the QP number, and then 8 bits of WQE size.
    constexpr unsigned kDsBits = 8;
    const std::uint32_t qpn_ds = be32toh(static_cast<std::uint32_t>(doorbell.value >> 32));
    return FindingText{
        .action =
            fmt::format("rings a doorbell for QP {:#x}, but that QP is in the RESET state or does not use "
                        "this UAR page",
                        qpn_ds >> kDsBits),
        .remedy =
            "the NIC ignores such a doorbell. Ring with the first 8 bytes of the last WQE, in one store"};
  });
}

std::string QueueRules::remedy_for_stale_record(const TrackedQp& queue, nic::WqeIndex expected) {
  if (read_doorbell_record(queue, nic::DoorbellCounter::kReceive) == expected) {
    return "the index was stored to the record's first word, which belongs to the receive queue. Store it to "
           "the second word";
  }
  std::uint32_t stored = 0;
  if (queue.process->space->load(send_counter_address(queue), stored) && stored != 0) {
    const bool is_little_endian = nic::WqeIndex(stored) == expected;
    const bool is_big_endian_16 = nic::WqeIndex(be32toh(stored) >> 16) == expected;
    if (is_little_endian || is_big_endian_16)
      return "the record holds the index in the wrong byte order. Store it as a big-endian 32-bit word";
  }
  return "store the index after the last WQE to the record's second word, in big-endian order. Then fence, "
         "and then ring the doorbell";
}

void QueueRules::report_deferred_findings(TrackedQp& queue) {
  report_unfenced_wqe(queue, /*doorbell_site=*/nullptr);
  const std::optional<TrackedQp::EarlyDoorbell> doorbell = std::exchange(queue.early_doorbell, {});
  if (!doorbell) return;
  const nic::WqeIndex record = read_doorbell_record(queue);
  // Either the record never came to cover the doorbell's WQEs, or it did but was published too late.
  if (doorbell->end - record > 0) {
    ledger_.report(rule::kRecordMismatch, doorbell->site, [&] {
      return FindingText{.action = fmt::format(
                             "rings the doorbell of QP {:#x} for the WQEs before index {}, but the doorbell "
                             "record holds {}, and the NIC sends only what the record covers",
                             queue.number, doorbell->end.value(), record.value()),
                         .remedy = remedy_for_stale_record(queue, doorbell->end)};
    });
    return;
  }
  ledger_.report(rule::kUnfencedWqe, doorbell->site, queue.record_store.site, [&] {
    return FindingText{
        .action =
            fmt::format("rings the doorbell of QP {:#x} before a fence has made the doorbell record visible "
                        "to the NIC, and no later doorbell follows",
                        queue.number),
        .details = {queue.last_message ? "the last request is " + ledger_.describe(*queue.last_message) : "",
                    "the record was stored by " + ledger_.sites.describe(queue.record_store.site)},
        .remedy =
            "the NIC may read the old record and send nothing. Store the record, fence at GPU scope, and "
            "then ring the doorbell"};
  });
}

void QueueRules::report_malformed_wqe(TrackedQp& queue, const nic::SendWqe& wqe, const Site& poster) {
  const std::optional<Site> writer = queue.slot(wqe.index).writer;
  const Site site = writer.value_or(poster);
  if (is_from_other_lap(queue, wqe) && wqe.stated_index - wqe.index > 0) {
    ledger_.report(rule::kSlotOverwritten, site, [&] {
      return FindingText{
          .action =
              fmt::format("has written WQE {} of QP {:#x} over WQE {}, which the NIC has not fetched yet",
                          wqe.stated_index.value(), queue.number, wqe.index.value()),
          .remedy =
              fmt::format("the send queue has {} slots. Wait for a completion that frees the slot, or make "
                          "the queue deeper",
                          queue.slots.size())};
    });
    return;
  }
  std::optional<std::string> problem = describe_bad_control_segment(queue, wqe, writer.has_value());
  if (!problem) {
    // libmlx5 lets host code post operations that a QP does not support, and test suites do so on purpose.
    // The error CQE is enough for those.
    if (!site.is_in_kernel()) return;
    problem = fmt::format("this QP does not support opcode {:#x}, or the WQE's segments do not fit its size",
                          static_cast<unsigned>(wqe.opcode));
  }
  ledger_.report(rule::kBadWqe, site, [&] {
    return FindingText{
        .action = fmt::format("posts WQE {} of QP {:#x}, but {}", wqe.index.value(), queue.number, *problem),
        .details = {writer
                        ? "the doorbell record or doorbell for it came from " + ledger_.sites.describe(poster)
                        : ""},
        .remedy =
            "the QP will fail with loc_qp_op_err. Write the whole WQE, in big-endian order, before the "
            "doorbell record covers it"};
  });
}

}  // namespace verbatim::check
