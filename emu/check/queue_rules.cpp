#include "emu/check/queue_rules.hpp"

#include <endian.h>
#include <fmt/core.h>

namespace verbatim::check {
namespace {

using nic::WqeIndex;

// Zero if `to` lies behind.
std::uint32_t distance(WqeIndex from, WqeIndex to) {
  const std::uint32_t ahead = WqeIndex(to.value() - from.value()).value();
  return ahead <= nic::kMostQueueEntries ? ahead : 0;
}

WqeIndex record_of(const Queue& queue, nic::Record word = nic::Record::kSend) {
  return read_record(queue.qp->spec(), queue.number, word).value_or(queue.announced);
}

Site host_of(const Queue& queue) { return {.rank = queue.process->rank}; }

bool ring_is_on_gpu(const Queue& queue) {
  const memory::Region* region = queue.process->space->find(queue.qp->spec().send_ring(), 1);
  return region != nullptr && region->on_gpu;
}

// A doorbell holds either the first bytes of the last WQE, or only the index behind it.
WqeIndex end_named_by(const Queue& queue, std::uint64_t control) {
  const nic::QpSpec& spec = queue.qp->spec();
  const WqeIndex index(be32toh(static_cast<std::uint32_t>(control)) >> 8);
  std::uint64_t in_ring = 0;
  const bool is_wqe =
      spec.space->load(
          spec.send_ring() + std::uint64_t{index.value() & (spec.send_blocks - 1)} * nic::kBasicBlock,
          in_ring) &&
      in_ring == control;
  return is_wqe ? index + ((be32toh(static_cast<std::uint32_t>(control >> 32)) & 0x3f) + 3) / 4 : index;
}

std::string guess_at_record(const Queue& queue, WqeIndex wanted) {
  std::uint32_t raw = 0;
  if (record_of(queue, nic::Record::kReceive) == wanted)
    return "the record's first word has that index, but is the receive queue's. Use the second";
  if (queue.process->space->load(queue.qp->spec().doorbell_record + 4, raw) && raw != 0 &&
      (WqeIndex(raw) == wanted || WqeIndex(be32toh(raw) >> 16) == wanted))
    return "the record has that index in another byte order. It takes a big-endian word of 32 bits";
  return "store the index behind the last WQE to the record's second word, big-endian; then fence, and then "
         "ring";
}

std::string how_far(const Batch& batch) {
  return batch.pooled ? "only a barrier or a fence of block scope followed" : "no fence followed";
}

}  // namespace

void QueueRules::add(Queue& queue) {
  const nic::QpSpec& spec = queue.qp->spec();
  if (spec.send_blocks == 0) return;
  queue.ring = Ledger::locate(*queue.process, spec.send_ring());
  queue.record = Ledger::locate(*queue.process, spec.doorbell_record + 4);
  const auto note = [&](Page& page, auto... /*range*/) {
    if (page.queues.empty() || page.queues.back() != &queue) page.queues.push_back(&queue);
  };
  ledger_.shadow.for_each_page(queue.ring, std::uint64_t{spec.send_blocks} * nic::kBasicBlock, true, note);
  ledger_.shadow.for_each_page(queue.record, 4, true, note);
}

void QueueRules::remove(Queue& queue) {
  const auto forget = [&](Page& page, auto... /*range*/) { std::erase(page.queues, &queue); };
  ledger_.shadow.for_each_page(queue.ring, std::uint64_t{queue.qp->spec().send_blocks} * nic::kBasicBlock,
                               false, forget);
  ledger_.shadow.for_each_page(queue.record, 4, false, forget);
}

void QueueRules::stored(Queue& queue, Location at, const Store& store) {
  if (in_ring(queue, at))
    return store_to_slot(queue, static_cast<std::uint32_t>((at - queue.ring) / nic::kBasicBlock), store);
  if (!queue.record_store.batch || queue.record_store.batch->published())
    queue.published_record = queue.announced;
  queue.record_store = store;
  const WqeIndex end = record_of(queue);
  if (!queue.unpublished) queue.unpublished = find_unpublished(queue, end, store.site);
  announce(queue, end, store.site, queue.process->knows);
}

void QueueRules::store_to_slot(Queue& queue, std::uint32_t index, const Store& store) {
  Queue::Slot& slot = queue.slot(WqeIndex(index));
  const Message* old = slot.message.get();
  if (old != nullptr && !slot.writer && !old->completed && old->index - queue.qp->oldest_unfinished() >= 0 &&
      queue.qp->state() != nic::QpState::kError && !DataRules::is_known(*queue.process->knows, *old)) {
    ledger_.report(rule::kSlotOverwritten, store.site, old->site, [&] {
      return Lines{fmt::format("stores to slot {} of a send queue of {}, whose WQE has not completed", index,
                               queue.slots.size()),
                   "that is " + ledger_.describe(*old),
                   "the NIC reads a WQE late, and again after a loss. Wait for a completion that frees the "
                   "slot, or make the queue deeper"};
    });
  }
  if (!slot.writer) slot.stores.clear();
  if (!slot.writer) slot.writer = store.site;
  if (slot.stores.empty() || slot.stores.back().batch != store.batch) {
    std::erase_if(slot.stores, [](const Store& earlier) { return earlier.batch->published(); });
    slot.stores.push_back(store);
  }
}

std::optional<Queue::Unpublished> QueueRules::find_unpublished(Queue& queue, WqeIndex end, const Site& site) {
  const std::uint32_t count = std::min(distance(queue.announced, end), queue.qp->spec().send_blocks);
  for (std::uint32_t at = 0; at < count; ++at) {
    for (const Store& store : queue.slot(queue.announced + at).stores) {
      if (!store.batch->published()) return Queue::Unpublished{queue.announced + at, store, site};
      check_scope(queue, store, site);
    }
  }
  return std::nullopt;
}

// In host memory the NIC does not read through the GPU's cache, so there the stricter reading is the default.
void QueueRules::check_scope(const Queue& queue, const Store& store, const Site& site) {
  if (queue.process->fences.reached_system(*store.batch)) return;
  ledger_.report(as_warning(rule::kGpuScopeFence, queue.ring >> 48 != 0), site, {}, [&] {
    return Lines{
        fmt::format("tells the NIC of a store to QP {:#x} that was fenced at GPU scope only", queue.number),
        "the store is by " + ledger_.sites.describe(store.site), "use __threadfence_system() or fence.sys"};
  });
}

void QueueRules::report_unpublished(Queue& queue, const Site* doorbell) {
  const std::optional<Queue::Unpublished> found = std::exchange(queue.unpublished, {});
  if (!found) return;
  const bool at_doorbell = doorbell != nullptr && !found->store.batch->published();
  ledger_.report(rule::kUnfencedWqe, at_doorbell ? *doorbell : found->record, found->store.site, [&] {
    const std::shared_ptr<Message> message = queue.message(found->index);
    return Lines{fmt::format("{} WQE {} of QP {:#x} before that was published",
                             at_doorbell ? "rings for" : "moves the doorbell record past",
                             found->index.value(), queue.number),
                 message ? "that is " + ledger_.describe(*message) : "",
                 fmt::format("{} wrote to it{}", ledger_.sites.describe(found->store.site),
                             at_doorbell ? ", and " + how_far(*found->store.batch) : ""),
                 "the NIC may fetch half a WQE. Its writer must fence at GPU scope, or meet at a barrier a "
                 "thread of its block that then does, "
                 "before the record or the doorbell covers it"};
  });
}

void QueueRules::rung_by_kernel(Queue& queue, const Site& site, std::uint64_t control) {
  const WqeIndex record = record_of(queue);
  WqeIndex end = end_named_by(queue, control);
  const Store& store = queue.record_store;
  if (record - end > 0 && site.same_thread(store.site)) {
    ledger_.report(as_warning(rule::kRecordMismatch), site, store.site, [&] {
      return Lines{fmt::format("rings QP {:#x} with index {}, having stored {} to its record", queue.number,
                               end.value(), record.value()),
                   "ring with the first eight bytes of the last WQE"};
    });
    end = record;
  }
  if (!queue.unpublished) queue.unpublished = find_unpublished(queue, end - record > 0 ? end : record, site);
  announce(queue, record, site, queue.process->knows);
  report_unpublished(queue, &site);

  // Some doorbell, not necessarily the first, must follow the published record.
  if (!store.batch || store.batch->published()) queue.published_record = record;
  if (store.batch && store.batch->published()) check_scope(queue, store, site);
  if (queue.unbacked && queue.unbacked->end - queue.published_record <= 0) queue.unbacked.reset();
  if (end - queue.published_record > 0) queue.unbacked = {end, site, ledger_.now()};
}

void QueueRules::rung_by_host(Queue& queue) {
  queue.host_knowledge.change().hosts = ledger_.step();
  queue.unbacked.reset();
  // Reading a process's own memory is slow, so its WQEs are left until the NIC fetches them.
  if (!ring_is_on_gpu(queue) && !queue.slot(queue.announced).writer) return;
  const WqeIndex record = record_of(queue);
  if (!queue.unpublished) queue.unpublished = find_unpublished(queue, record, host_of(queue));
  if (queue.unpublished && !queue.unpublished->record.in_kernel())
    queue.unpublished->record = queue.unpublished->store.site;
  announce(queue, record, host_of(queue), queue.host_knowledge);
  report_unpublished(queue, nullptr);
}

void QueueRules::rung_in_vain(const Site& site, std::uint64_t control) {
  ledger_.report(rule::kRecordMismatch, site, {}, [&] {
    return Lines{
        fmt::format("rings for QP {:#x}, which is in reset or does not belong to that doorbell's page",
                    be32toh(static_cast<std::uint32_t>(control >> 32)) >> 8),
        "the NIC ignores it. Ring with the first eight bytes of the last WQE, in one store"};
  });
}

void QueueRules::settle(Queue& queue) {
  report_unpublished(queue, nullptr);
  const std::optional<Queue::Ring> ring = std::exchange(queue.unbacked, {});
  if (!ring) return;
  const WqeIndex record = record_of(queue);
  if (ring->end - record > 0) {
    return ledger_.report(rule::kRecordMismatch, ring->site, {}, [&] {
      return Lines{fmt::format("rings QP {:#x} for the WQEs before {}, but its doorbell record says {}, and "
                               "the NIC goes by that",
                               queue.number, ring->end.value(), record.value()),
                   guess_at_record(queue, ring->end)};
    });
  }
  ledger_.report(rule::kUnfencedWqe, ring->site, queue.record_store.site, [&] {
    return Lines{
        fmt::format("rings QP {:#x} before its doorbell record was published, and no doorbell follows",
                    queue.number),
        queue.last ? "the last is " + ledger_.describe(*queue.last) : "",
        "the record is stored by " + ledger_.sites.describe(queue.record_store.site),
        "the NIC may read the old record, and send nothing. Store the record, fence at GPU scope, and then "
        "ring"};
  });
}

void QueueRules::announce(Queue& queue, WqeIndex end, const Site& site, const SharedKnowledge& knowledge) {
  while (distance(queue.announced, end) > 0) {
    fetch_send(queue.qp->spec(), queue.number, queue.announced, wqe_);
    adopt(queue, wqe_, site, knowledge);
    if (wqe_.error != nic::Syndrome::kNone) queue.announced = end;  // the queue stops there
  }
}

void QueueRules::fetched(Queue& queue, const nic::SendWqe& wqe) {
  if (wqe.index == queue.announced) adopt(queue, wqe, host_of(queue), queue.host_knowledge);
}

void QueueRules::adopt(Queue& queue, const nic::SendWqe& wqe, const Site& announcer,
                       const SharedKnowledge& knowledge) {
  if (wqe.error == nic::Syndrome::kLocalQpOperation && queue.qp->state() <= nic::QpState::kReadyToSend)
    report_flaw(queue, wqe, announcer);
  queue.last = std::make_shared<Message>(Message{
      &queue, ledger_.step(), ledger_.now(), queue.slot(wqe.index).writer.value_or(announcer), knowledge,
      wqe.index, wqe.opcode, wqe.signaled,
      static_cast<std::uint32_t>(is_atomic(wqe.opcode) ? wqe.atomic_bytes : wqe.data.length), wqe.rkey,
      wqe.remote_address, wqe.data.segments.empty() ? nic::Segment{0, 0, 0, true} : wqe.data.segments.front(),
      queue.pin});
  for (std::uint32_t block = 0; block < wqe.blocks; ++block) {
    Queue::Slot& slot = queue.slot(wqe.index + block);
    slot.message = queue.last;
    slot.writer.reset();
    slot.stores.clear();
  }
  queue.announced = wqe.index + wqe.blocks;
  if (wqe.error == nic::Syndrome::kNone) data_.posted(queue.last, wqe);
}

// libmlx5 lets a program post what a QP cannot carry, and test suites do. That is left to the error CQE.
void QueueRules::report_flaw(Queue& queue, const nic::SendWqe& wqe, const Site& announcer) {
  const std::optional<Site> writer = queue.slot(wqe.index).writer;
  const Site site = writer.value_or(announcer);
  const auto depth = static_cast<std::int32_t>(queue.slots.size());
  const std::int32_t ahead = wqe.own_index - wqe.index;
  const bool other_lap = wqe.own_qp == queue.number && ahead != 0 && ahead % depth == 0;
  if (other_lap && ahead > 0) {
    return ledger_.report(rule::kSlotOverwritten, site, {}, [&] {
      return Lines{
          fmt::format("has put WQE {} of QP {:#x} over WQE {}, which the NIC has yet to fetch",
                      wqe.own_index.value(), queue.number, wqe.index.value()),
          fmt::format("the queue holds {}. Wait for a completion that frees the slot, or make it deeper",
                      depth)};
    });
  }
  std::string flaw = fmt::format("opcode {:#x} is not one of this QP's, or its segments do not fit its size",
                                 static_cast<unsigned>(wqe.opcode));
  if (wqe.own_qp == 0 && !writer) {
    flaw = "its slot has never been written";
  } else if (other_lap) {
    flaw = fmt::format(
        "its slot says index {}, as in an earlier lap. It is stale, or the index was masked to the ring's "
        "size",
        wqe.own_index.value());
  } else if (wqe.own_qp != queue.number || ahead != 0) {
    flaw = fmt::format("its control segment says index {} of QP {:#x}", wqe.own_index.value(), wqe.own_qp);
  } else if (wqe.modifier != 0 && !is_masked(wqe.opcode)) {
    flaw = fmt::format(
        "its opcode modifier is {:#x}. An index of more than 16 bits spills into that, so mask it",
        wqe.modifier);
  } else if (!site.in_kernel()) {
    return;
  }
  ledger_.report(rule::kBadWqe, site, {}, [&] {
    return Lines{
        fmt::format("posts WQE {} of QP {:#x}, but {}", wqe.index.value(), queue.number, flaw),
        writer ? "it is announced by " + ledger_.sites.describe(announcer) : "",
        "the QP will fail with loc_qp_op_err. Fill the whole WQE, big-endian, before the record covers it"};
  });
}

}  // namespace verbatim::check
