#include "emu/check/checker.hpp"

#include <cstring>

#include "emu/check/rules/connection_rules.hpp"
#include "emu/gpu/context.hpp"
#include "emu/gpu/sm/warp.hpp"

namespace verbatim::check {
namespace {

// The send doorbell registers are in the second half of a UAR page, 256 bytes apart.
bool is_send_doorbell_register(memory::Address address) {
  constexpr memory::Address kSecondHalfOfPage = 0x800;
  constexpr memory::Address kRegisterStride = 0x100;
  return (address & kSecondHalfOfPage) != 0 && address % kRegisterStride == 0;
}

}  // namespace

void Checker::check_stopped_run(bool has_hung) {
  // An early doorbell, which rang before the NIC could see the doorbell record, is harmless if another
  // doorbell follows. A timeout may have stopped a correct thread between the two, so an early doorbell from
  // the last moments of simulated time is not reported. The length of that period is arbitrary.
  constexpr Time kMaxDoorbellGap = 1ms;
  for (TrackedQp& queue : ledger_.queues()) {
    const bool may_ring_again =
        !has_hung && queue.early_doorbell && queue.early_doorbell->time + kMaxDoorbellGap >= ledger_.now();
    if (queue.qp != nullptr && !may_ring_again) queue_rules_.report_deferred_findings(queue);
  }
}

void Checker::accessed(const memory::AddressSpace& space, const memory::Actor& actor, memory::Address address,
                       std::uint64_t size, bool is_write) {
  // The GPU and the NIC report their other accesses in more detail, through their own observers.
  if (actor.kind == memory::Actor::Kind::kCopyEngine)
    data_rules_.on_copy(*ledger_.find_process(space), address, size, is_write);
}

void Checker::unmapping(const memory::AddressSpace& space, const memory::Region& region) {
  // The simulator is about to free the bytes that it holds for the region, and their shadow must not apply to
  // whatever reuses them. Bytes that have another mapping stay in use.
  if (region.bytes == nullptr || region.is_shared()) return;
  ledger_.shadow.erase(Ledger::location_of(*ledger_.find_process(space), &region, region.base), region.size);
}

void Checker::on_launch_enqueued(const gpu::Launch& launch) {
  launch.context().space().set_observer(this);
  TrackedProcess& process = ledger_.find_or_add_process(launch.context().space());
  data_rules_.on_host_action(process);
  process.last_launch_tick = process.clock->host_tick;
}

void Checker::on_launch_started(const gpu::Launch& launch) {
  ledger_.sites.clear_instruction_cache();
  ++ledger_.find_or_add_process(launch.context().space()).running_kernels;
}

void Checker::on_launch_ended(const gpu::Launch& launch, bool ran_to_completion) {
  TrackedProcess& process = ledger_.find_or_add_process(launch.context().space());
  --process.running_kernels;
  for (TrackedQp* queue : process.queues) {
    // A kernel that was stopped early might still have rung again, so its early doorbell is no mistake.
    if (!ran_to_completion) queue->early_doorbell.reset();
    if (process.running_kernels == 0 && queue->qp != nullptr) queue_rules_.report_deferred_findings(*queue);
  }
  process.fences.on_kernel_end(launch);
}

void Checker::on_kernel_access(const gpu::Access& access) {
  const bool is_mmio = access.region->device != nullptr;
  if (is_mmio) {
    // doorbell() would have consumed the pending doorbell if the NIC had accepted the store.
    if (pending_doorbell_) queue_rules_.report_ignored_doorbell(*pending_doorbell_);
    pending_doorbell_.reset();
    return;
  }
  TrackedProcess& process = *ledger_.find_process(access.warp->context().space());
  const Location start = Ledger::location_of(process, access.region, access.address);
  ledger_.shadow.for_each_page(start, access.total_bytes, MissingPages::kCreate, [&](const PagePart& part) {
    data_rules_.on_kernel_access(process, access, part);
    if (access.is_write && !part.page.queues.empty()) check_queue_stores(process, access, start, part);
  });
}

// Passes each lane's store to the queue rules, if it is to a send ring or a doorbell record.
void Checker::check_queue_stores(TrackedProcess& process, const gpu::Access& access, Location start,
                                 const PagePart& part) {
  const auto first_offset = static_cast<std::uint32_t>(part.offset);
  for (std::uint32_t offset = first_offset; offset < first_offset + part.bytes.size();
       offset += access.bytes_per_lane) {
    for (TrackedQp* queue : part.page.queues) {
      if (!QueueRules::is_in_ring_or_record(*queue, start + offset, access.bytes_per_lane)) continue;
      const unsigned lane = access.first_lane + offset / access.bytes_per_lane;
      const QueueStore store{.batch = process.fences.current_batch(*access.warp, lane),
                             .site = ledger_.sites.site_of(access, offset)};
      queue_rules_.on_store(*queue, start + offset, store);
    }
  }
}

void Checker::on_mmio_store(const gpu::Access& access, std::span<const std::byte> data) {
  std::uint64_t value = 0;
  if (data.size() < sizeof value || !is_send_doorbell_register(access.address)) return;
  std::memcpy(&value, data.data(), sizeof value);
  pending_doorbell_ = {.site = ledger_.sites.site_of(access), .value = value};
}

void Checker::on_release_fence(const gpu::Warp& warp, gpu::LaneMask lanes, gpu::Scope scope) {
  ledger_.find_process(warp.context().space())->fences.on_release(warp, lanes, scope);
}

void Checker::created(const nic::QueuePair& qp) {
  memory::AddressSpace& space = *qp.spec().space;
  // A `model` rank has no process. It runs Verbatim's own code, which is not checked.
  if (space.pid() == 0) return;
  space.set_observer(this);
  queue_rules_.add(ledger_.add_queue(ledger_.find_or_add_process(space), qp));
}

void Checker::destroying(const nic::QueuePair& qp) {
  TrackedQp* queue = ledger_.find_queue(qp);
  if (queue == nullptr) return;
  queue_rules_.remove(*queue);
  ledger_.mark_destroyed(*queue);
  if (ledger_.collect_destroyed_queues()) data_rules_.prune_cq_clocks();
}

void Checker::doorbell(const nic::QueuePair& qp) {
  TrackedQp* queue = ledger_.find_queue(qp);
  const std::optional<KernelDoorbell> kernel_doorbell = std::exchange(pending_doorbell_, {});
  if (queue == nullptr) return;
  if (kernel_doorbell) {
    queue_rules_.on_kernel_doorbell(*queue, *kernel_doorbell);
  } else {
    queue_rules_.on_host_doorbell(*queue);
  }
}

void Checker::fetched(const nic::QueuePair& qp, const nic::SendWqe& wqe) {
  TrackedQp* queue = ledger_.find_queue(qp);
  if (queue == nullptr) return;
  queue_rules_.on_fetch(*queue, wqe);
  const std::shared_ptr<Message> message = queue->find_message(wqe.index);
  if (message && qp.state() == nic::QpState::kReadyToSend && !is_local(wqe.opcode))
    check_connection(ledger_, *queue, message->site);
}

void Checker::completed(const nic::QueuePair& qp, const nic::Completion& completion) {
  TrackedQp* queue = ledger_.find_queue(qp);
  if (queue == nullptr) return;
  data_rules_.on_completion(*queue, completion);
  // A WQE is flushed only because its QP is already in the error state, so it is not the cause.
  if (completion.syndrome == nic::Syndrome::kNone || completion.syndrome == nic::Syndrome::kFlushed) return;
  const std::shared_ptr<Message> message =
      completion.is_for_send_queue() ? queue->find_message(completion.index) : nullptr;
  queue->failure = {.time = ledger_.now(), .completion = completion, .message = message};
  if (!message) return;
  check_key_byte_order(ledger_, *queue, *message, completion.syndrome);
  check_connection(ledger_, *queue, message->site);
}

}  // namespace verbatim::check
