#include "emu/check/checker.hpp"

#include <cstring>

#include "emu/check/connection_rules.hpp"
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

void Checker::stop(bool has_hung) {
  // A timeout may have stopped a correct thread between its two doorbells, so a recent one is not reported.
  constexpr Time kMaxDoorbellGap = 1ms;
  for (Queue& queue : ledger_.queues()) {
    const bool may_ring_again =
        !has_hung && queue.early_doorbell && queue.early_doorbell->time + kMaxDoorbellGap >= ledger_.now();
    if (queue.qp != nullptr && !may_ring_again) queue_rules_.report_pending(queue);
  }
}

void Checker::accessed(const memory::AddressSpace& space, const memory::Actor& actor, memory::Address address,
                       std::uint64_t size, bool is_write) {
  // The GPU and the NIC report their other accesses in more detail, through their own observers.
  if (actor.kind == memory::Actor::Kind::kCopyEngine)
    data_rules_.on_copy(*ledger_.find_process(space), address, size, is_write);
}

void Checker::unmapping(const memory::AddressSpace& space, const memory::Region& region) {
  if (region.bytes == nullptr || region.is_shared()) return;
  ledger_.shadow.erase(Ledger::location_of(*ledger_.find_process(space), &region, region.base), region.size);
}

void Checker::enqueued(const gpu::Launch& launch) {
  launch.context().space().set_observer(this);
  Process& process = ledger_.find_or_add_process(launch.context().space());
  data_rules_.on_host_action(process);
  process.last_launch_tick = process.knows->host_tick;
}

void Checker::started(const gpu::Launch& launch) {
  ledger_.sites.clear_instruction_cache();
  ++ledger_.find_or_add_process(launch.context().space()).kernels;
}

void Checker::ended(const gpu::Launch& launch, bool ran_to_completion) {
  Process& process = ledger_.find_or_add_process(launch.context().space());
  --process.kernels;
  for (Queue* queue : process.queues) {
    if (!ran_to_completion) queue->early_doorbell.reset();
    if (process.kernels == 0 && queue->qp != nullptr) queue_rules_.report_pending(*queue);
  }
  process.fences.on_kernel_end(launch);
}

void Checker::accessed(const gpu::Access& access) {
  const bool is_mmio = access.region->device != nullptr;
  if (is_mmio) {
    if (pending_doorbell_) queue_rules_.report_ignored_doorbell(*pending_doorbell_);
    pending_doorbell_.reset();
    return;
  }
  Process& process = *ledger_.find_process(access.warp->context().space());
  const Location start = Ledger::location_of(process, access.region, access.address);
  ledger_.shadow.for_each_page(start, access.bytes, MissingPages::kCreate, [&](const PagePart& part) {
    data_rules_.on_kernel_access(process, access, part);
    if (access.write && !part.page.queues.empty()) check_queue_stores(process, access, start, part);
  });
}

// Passes each lane's store to the queue rules, if it is to a send ring or a doorbell record.
void Checker::check_queue_stores(Process& process, const gpu::Access& access, Location start,
                                 const PagePart& part) {
  const auto first_offset = static_cast<std::uint32_t>(part.offset);
  for (std::uint32_t offset = first_offset; offset < first_offset + part.bytes.size();
       offset += access.size) {
    for (Queue* queue : part.page.queues) {
      if (!QueueRules::is_in_ring_or_record(*queue, start + offset, access.size)) continue;
      const unsigned lane = access.lane + offset / access.size;
      const QueueStore store{.batch = process.fences.current_batch(*access.warp, lane),
                             .site = ledger_.sites.site_of(access, offset)};
      queue_rules_.on_store(*queue, start + offset, store);
    }
  }
}

void Checker::storing_to_device(const gpu::Access& access, std::span<const std::byte> data) {
  std::uint64_t value = 0;
  if (data.size() < sizeof value || !is_send_doorbell_register(access.address)) return;
  std::memcpy(&value, data.data(), sizeof value);
  pending_doorbell_ = {.site = ledger_.sites.site_of(access), .value = value};
}

void Checker::released(const gpu::Warp& warp, gpu::Lanes lanes, gpu::Scope scope) {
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
  Queue* queue = ledger_.find(qp);
  if (queue == nullptr) return;
  queue_rules_.remove(*queue);
  ledger_.mark_destroyed(*queue);
  if (ledger_.collect_destroyed_queues()) data_rules_.prune_cq_clocks();
}

void Checker::doorbell(const nic::QueuePair& qp) {
  Queue* queue = ledger_.find(qp);
  const std::optional<KernelDoorbell> kernel_doorbell = std::exchange(pending_doorbell_, {});
  if (queue == nullptr) return;
  if (kernel_doorbell) {
    queue_rules_.on_kernel_doorbell(*queue, *kernel_doorbell);
  } else {
    queue_rules_.on_host_doorbell(*queue);
  }
}

void Checker::fetched(const nic::QueuePair& qp, const nic::SendWqe& wqe) {
  Queue* queue = ledger_.find(qp);
  if (queue == nullptr) return;
  queue_rules_.on_fetch(*queue, wqe);
  const std::shared_ptr<Message> message = queue->message(wqe.index);
  if (message && qp.state() == nic::QpState::kReadyToSend && !is_local(wqe.opcode))
    check_connection(ledger_, *queue, message->site);
}

void Checker::completed(const nic::QueuePair& qp, const nic::Completion& completion) {
  Queue* queue = ledger_.find(qp);
  if (queue == nullptr) return;
  data_rules_.on_completion(*queue, completion);
  if (completion.syndrome == nic::Syndrome::kNone || completion.syndrome == nic::Syndrome::kFlushed) return;
  const std::shared_ptr<Message> message =
      completion.of_requester() ? queue->message(completion.index) : nullptr;
  queue->failure = {.time = ledger_.now(), .completion = completion, .message = message};
  if (!message) return;
  check_key_byte_order(ledger_, *queue, *message, completion.syndrome);
  check_connection(ledger_, *queue, message->site);
}

}  // namespace verbatim::check
