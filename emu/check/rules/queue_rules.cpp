// The part of QueueRules that follows a send queue's state. queue_findings.cpp words the findings. A store is
// "published" once a fence has made it visible to the NIC (state/fence_tracker.hpp). WQE indexes wrap at 16
// bits, so they are compared by the sign of their difference.
#include "emu/check/rules/queue_rules.hpp"

#include <endian.h>

namespace verbatim::check {
namespace {

using nic::WqeIndex;

// Counts the 64-byte basic blocks from one index to another. Returns 0 if `to` is behind `from`, which shows
// as a distance that no queue is long enough for.
std::uint32_t blocks_between(WqeIndex from, WqeIndex to) {
  const std::uint32_t ahead = WqeIndex(to.value() - from.value()).value();
  return ahead <= nic::kMaxQueueEntries ? ahead : 0;
}

Site host_site(const TrackedQp& queue) { return {.rank = queue.process->rank}; }

bool is_ring_on_gpu(const TrackedQp& queue) {
  const memory::Region* region = queue.process->space->find(queue.qp->spec().send_ring(), 1);
  return region != nullptr && region->on_gpu;
}

// Returns the index after the last WQE that a doorbell covers. Programs ring in two ways: with the first 8
// bytes of the last WQE, or with a control segment that holds just the index after that WQE.
WqeIndex end_of_doorbell(const TrackedQp& queue, std::uint64_t value) {
  // The fields are those of rdma-core's mlx5_wqe_ctrl_seg. DS is the WQE's size in units of 16 bytes.
  constexpr unsigned kOpcodeBits = 8;
  constexpr std::uint32_t kDsMask = 0x3f;
  constexpr std::uint32_t kDsPerBlock = nic::kBasicBlockBytes / 16;
  const std::uint32_t opmod_idx_opcode = be32toh(static_cast<std::uint32_t>(value));
  const std::uint32_t qpn_ds = be32toh(static_cast<std::uint32_t>(value >> 32));

  const nic::QpSpec& spec = queue.qp->spec();
  const WqeIndex index(opmod_idx_opcode >> kOpcodeBits);
  const std::uint64_t slot_number = index.value() & (spec.send_blocks - 1);
  std::uint64_t start_of_wqe = 0;
  const bool is_copy_of_wqe =
      spec.space->load(spec.send_ring() + slot_number * nic::kBasicBlockBytes, start_of_wqe) &&
      start_of_wqe == value;
  if (!is_copy_of_wqe) return index;
  const std::uint32_t blocks = ((qpn_ds & kDsMask) + kDsPerBlock - 1) / kDsPerBlock;
  return index + blocks;
}

// Whether the NIC may still read the WQE, as far as the poster can know.
bool may_still_be_fetched(const TrackedQp& queue, const Message& message) {
  return !message.is_completed && message.index - queue.qp->oldest_unfinished() >= 0 &&
         queue.qp->state() != nic::QpState::kError && !DataRules::is_known(*queue.process->clock, message);
}

}  // namespace

WqeIndex QueueRules::read_doorbell_record(const TrackedQp& queue, nic::DoorbellCounter counter) {
  return nic::read_doorbell_record(queue.qp->spec(), queue.number, counter).value_or(queue.posted_end);
}

void QueueRules::add(TrackedQp& queue) {
  const nic::QpSpec& spec = queue.qp->spec();
  if (spec.send_blocks == 0) return;
  queue.ring_location = Ledger::location_of(*queue.process, spec.send_ring());
  queue.record_location = Ledger::location_of(*queue.process, send_counter_address(queue));
  const auto add_to_page = [&](const PagePart& part) {
    std::vector<TrackedQp*>& queues = part.page.queues;
    if (queues.empty() || queues.back() != &queue) queues.push_back(&queue);
  };
  ledger_.shadow.for_each_page(queue.ring_location, ring_bytes(queue), MissingPages::kCreate, add_to_page);
  ledger_.shadow.for_each_page(queue.record_location, kRecordCounterBytes, MissingPages::kCreate,
                               add_to_page);
}

void QueueRules::remove(TrackedQp& queue) {
  const auto remove_from_page = [&](const PagePart& part) { std::erase(part.page.queues, &queue); };
  ledger_.shadow.for_each_page(queue.ring_location, ring_bytes(queue), MissingPages::kSkip, remove_from_page);
  ledger_.shadow.for_each_page(queue.record_location, kRecordCounterBytes, MissingPages::kSkip,
                               remove_from_page);
}

void QueueRules::on_store(TrackedQp& queue, Location location, const QueueStore& store) {
  if (is_in_ring(queue, location)) {
    on_slot_store(queue, static_cast<std::uint32_t>((location - queue.ring_location) / nic::kBasicBlockBytes),
                  store);
  } else {
    on_record_store(queue, store);
  }
}

void QueueRules::on_slot_store(TrackedQp& queue, std::uint32_t slot_number, const QueueStore& store) {
  TrackedQp::Slot& slot = queue.slot(WqeIndex(slot_number));
  const bool begins_new_wqe = !slot.writer;
  if (begins_new_wqe) {
    if (slot.message && may_still_be_fetched(queue, *slot.message))
      report_overwritten_slot(queue, slot_number, store.site);
    slot.stores.clear();
    slot.writer = store.site;
  }
  // Stores of one batch are published together, so one store stands for its batch.
  if (slot.stores.empty() || slot.stores.back().batch != store.batch) {
    std::erase_if(slot.stores, [](const QueueStore& earlier) { return earlier.batch->is_published(); });
    slot.stores.push_back(store);
  }
}

void QueueRules::on_record_store(TrackedQp& queue, const QueueStore& store) {
  const StoreBatch* previous_batch = queue.record_store.batch.get();
  // This store replaces the previous one, so note first whether the previous value had been published.
  if (previous_batch == nullptr || previous_batch->is_published()) queue.published_record = queue.posted_end;
  queue.record_store = store;
  const WqeIndex end = read_doorbell_record(queue);
  remember_unfenced_wqe(queue, end, store.site);
  post_until(queue, end, store.site, queue.process->clock);
}

// Remembers the first WQE with an unpublished store, among those that are about to be posted.
void QueueRules::remember_unfenced_wqe(TrackedQp& queue, WqeIndex end, const Site& poster) {
  if (queue.unfenced_wqe) return;
  const std::uint32_t blocks = std::min(blocks_between(queue.posted_end, end), queue.qp->spec().send_blocks);
  for (std::uint32_t block = 0; block < blocks; ++block) {
    const WqeIndex index = queue.posted_end + block;
    for (const QueueStore& store : queue.slot(index).stores) {
      if (!store.batch->is_published()) {
        queue.unfenced_wqe = TrackedQp::UnfencedWqe{.index = index, .store = store, .poster = poster};
        return;
      }
      check_fence_scope(queue, store, poster);
    }
  }
}

void QueueRules::on_kernel_doorbell(TrackedQp& queue, const KernelDoorbell& doorbell) {
  const Site& site = doorbell.site;
  const WqeIndex record = read_doorbell_record(queue);
  WqeIndex doorbell_end = end_of_doorbell(queue, doorbell.value);
  const QueueStore& record_store = queue.record_store;
  // A doorbell may lag behind the record if another thread has advanced the record since. It is a mistake
  // only if the same thread stored both.
  if (record - doorbell_end > 0 && site.is_same_thread(record_store.site)) {
    report_doorbell_behind_record(queue, site, doorbell_end, record);
    doorbell_end = record;
  }
  const WqeIndex later_end = doorbell_end - record > 0 ? doorbell_end : record;
  remember_unfenced_wqe(queue, later_end, site);
  post_until(queue, record, site, queue.process->clock);
  report_unfenced_wqe(queue, &site);

  // Some doorbell must follow the publication of the record, but it need not be the first doorbell.
  if (!record_store.batch) {
    queue.published_record = record;
  } else if (record_store.batch->is_published()) {
    queue.published_record = record;
    check_fence_scope(queue, record_store, site);
  }
  if (queue.early_doorbell && queue.early_doorbell->end - queue.published_record <= 0)
    queue.early_doorbell.reset();
  if (doorbell_end - queue.published_record > 0)
    queue.early_doorbell = TrackedQp::EarlyDoorbell{.end = doorbell_end, .site = site, .time = ledger_.now()};
}

void QueueRules::on_host_doorbell(TrackedQp& queue) {
  queue.host_doorbell_clock.modify().host_tick = ledger_.end_tick();
  queue.early_doorbell.reset();
  // The simulator needs a system call to read a process's host memory. So WQEs that host code wrote there are
  // not read now: on_fetch records them when the NIC reads them.
  if (!is_ring_on_gpu(queue) && !queue.slot(queue.posted_end).writer) return;
  const WqeIndex record = read_doorbell_record(queue);
  remember_unfenced_wqe(queue, record, host_site(queue));
  // When a CPU proxy posts a kernel's WQE, the missing fence is the kernel's fault.
  if (queue.unfenced_wqe && !queue.unfenced_wqe->poster.is_in_kernel())
    queue.unfenced_wqe->poster = queue.unfenced_wqe->store.site;
  post_until(queue, record, host_site(queue), queue.host_doorbell_clock);
  report_unfenced_wqe(queue, /*doorbell_site=*/nullptr);
}

void QueueRules::on_fetch(TrackedQp& queue, const nic::SendWqe& wqe) {
  if (wqe.index == queue.posted_end) post(queue, wqe, host_site(queue), queue.host_doorbell_clock);
}

void QueueRules::post_until(TrackedQp& queue, WqeIndex end, const Site& poster, const SharedClock& clock) {
  while (blocks_between(queue.posted_end, end) > 0) {
    fetch_send_wqe(queue.qp->spec(), queue.number, queue.posted_end, scratch_wqe_);
    post(queue, scratch_wqe_, poster, clock);
    // The NIC stops at a malformed WQE, so the WQEs after it do not matter.
    if (scratch_wqe_.error != nic::Syndrome::kNone) queue.posted_end = end;
  }
}

void QueueRules::post(TrackedQp& queue, const nic::SendWqe& wqe, const Site& poster,
                      const SharedClock& clock) {
  if (wqe.error == nic::Syndrome::kLocalQpOperation && queue.qp->state() <= nic::QpState::kReadyToSend)
    report_malformed_wqe(queue, wqe, poster);
  // A WQE with no data is recorded as having empty inline data, which names no memory.
  nic::Segment no_segment{};
  no_segment.is_inline = true;
  queue.last_message = std::make_shared<Message>(Message{
      .queue = &queue,
      .tick = ledger_.end_tick(),
      .site = queue.slot(wqe.index).writer.value_or(poster),
      .poster_clock = clock,
      .index = wqe.index,
      .opcode = wqe.opcode,
      .is_signaled = wqe.is_signaled,
      .length = static_cast<std::uint32_t>(is_atomic(wqe.opcode) ? wqe.atomic_bytes : wqe.data.length),
      .rkey = wqe.rkey,
      .remote_address = wqe.remote_address,
      .first_segment = wqe.data.segments.empty() ? no_segment : wqe.data.segments.front(),
      .queue_keep_alive = queue.keep_alive});
  for (std::uint32_t block = 0; block < wqe.blocks; ++block) {
    TrackedQp::Slot& slot = queue.slot(wqe.index + block);
    slot.message = queue.last_message;
    slot.writer.reset();
    slot.stores.clear();
  }
  queue.posted_end = wqe.index + wqe.blocks;
  if (wqe.error == nic::Syndrome::kNone) data_rules_.on_post(queue.last_message, wqe);
}

}  // namespace verbatim::check
