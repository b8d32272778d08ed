#include "emu/check/checker.hpp"

#include <cstring>

#include "emu/check/connection_rules.hpp"
#include "emu/gpu/context.hpp"
#include "emu/gpu/sm/warp.hpp"

namespace verbatim::check {

void Checker::stop(bool hung) {
  // A thread that was cut off between two doorbells has done nothing wrong.
  constexpr Time kLongestGap = 1ms;
  for (Queue& queue : ledger_.queues()) {
    if (queue.qp != nullptr &&
        (hung || !queue.unbacked || queue.unbacked->time + kLongestGap < ledger_.now()))
      queues_.settle(queue);
  }
}

void Checker::accessed(const memory::AddressSpace& space, const memory::Actor& actor, memory::Address address,
                       std::uint64_t size, bool write) {
  if (actor.kind == memory::Actor::Kind::kCopyEngine)
    data_.copied(*ledger_.find(space), address, size, write);
}

void Checker::unmapping(const memory::AddressSpace& space, const memory::Region& region) {
  if (region.bytes != nullptr && !region.is_shared())
    ledger_.shadow.forget(Ledger::locate(*ledger_.find(space), &region, region.base), region.size);
}

void Checker::enqueued(const gpu::Launch& launch) {
  launch.context().space().set_observer(this);
  Process& process = ledger_.add_process(launch.context().space());
  data_.host_acted(process);
  process.launched = process.knows->hosts;
}

void Checker::started(const gpu::Launch& launch) {
  ledger_.sites.forget_instructions();
  ++ledger_.add_process(launch.context().space()).kernels;
}

void Checker::ended(const gpu::Launch& launch, bool whole) {
  Process& process = ledger_.add_process(launch.context().space());
  --process.kernels;
  for (Queue* queue : process.queues) {
    if (!whole) queue->unbacked.reset();
    if (process.kernels == 0 && queue->qp != nullptr) queues_.settle(*queue);
  }
  process.fences.end(launch);
}

void Checker::accessed(const gpu::Access& access) {
  if (access.region->device != nullptr) {
    if (const auto unanswered = std::exchange(ringing_, {}))
      queues_.rung_in_vain(unanswered->site, unanswered->control);
    return;
  }
  Process& process = *ledger_.find(access.warp->context().space());
  const Location start = Ledger::locate(process, access.region, access.address);
  ledger_.shadow.for_each_page(
      start, access.bytes, true, [&](Page& page, unsigned first, unsigned end, std::uint64_t before) {
        const auto done = static_cast<std::uint32_t>(before);
        data_.accessed(process, access, page, first, end, done);
        for (std::uint32_t offset = done; access.write && !page.queues.empty() && offset < done + end - first;
             offset += access.size) {
          for (Queue* queue : page.queues) {
            if (QueueRules::concerns(*queue, start + offset, access.size))
              queues_.stored(*queue, start + offset,
                             {process.fences.batch_of(*access.warp, access.lane + offset / access.size),
                              ledger_.sites.of(access, offset)});
          }
        }
      });
}

// The send registers lie in the second half of a UAR page, 256 bytes apart.
void Checker::storing_to_device(const gpu::Access& access, std::span<const std::byte> data) {
  if (data.size() < sizeof(std::uint64_t) || (access.address & 0x8ff) != 0x800) return;
  ringing_ = {ledger_.sites.of(access), 0};
  std::memcpy(&ringing_->control, data.data(), sizeof ringing_->control);
}

void Checker::released(const gpu::Warp& warp, gpu::Lanes lanes, gpu::Scope scope) {
  ledger_.find(warp.context().space())->fences.release(warp, lanes, scope);
}

// `model` ranks have no process, and are Verbatim's own.
void Checker::created(const nic::QueuePair& qp) {
  memory::AddressSpace& space = *qp.spec().space;
  if (space.pid() == 0) return;
  space.set_observer(this);
  queues_.add(ledger_.add_queue(ledger_.add_process(space), qp));
}

void Checker::destroying(const nic::QueuePair& qp) {
  Queue* queue = ledger_.find(qp);
  if (queue == nullptr) return;
  queues_.remove(*queue);
  ledger_.retire(*queue);
  if (ledger_.forget_retired()) data_.prune();
}

void Checker::doorbell(const nic::QueuePair& qp) {
  Queue* queue = ledger_.find(qp);
  const std::optional<Ringing> ringing = std::exchange(ringing_, {});
  if (queue == nullptr) return;
  ringing ? queues_.rung_by_kernel(*queue, ringing->site, ringing->control) : queues_.rung_by_host(*queue);
}

void Checker::fetched(const nic::QueuePair& qp, const nic::SendWqe& wqe) {
  Queue* queue = ledger_.find(qp);
  if (queue == nullptr) return;
  queues_.fetched(*queue, wqe);
  if (const auto message = queue->message(wqe.index);
      message && qp.state() == nic::QpState::kReadyToSend && !is_local(wqe.opcode))
    check_connection(ledger_, *queue, message->site);
}

void Checker::completed(const nic::QueuePair& qp, const nic::Completion& completion) {
  Queue* queue = ledger_.find(qp);
  if (queue == nullptr) return;
  data_.completed(*queue, completion);
  if (completion.syndrome == nic::Syndrome::kNone || completion.syndrome == nic::Syndrome::kFlushed) return;
  queue->failure = {ledger_.now(), completion,
                    completion.of_requester() ? queue->message(completion.index) : nullptr};
  if (const Message* message = queue->failure->message.get()) {
    check_keys(ledger_, *queue, *message, completion.syndrome);
    check_connection(ledger_, *queue, message->site);
  }
}

}  // namespace verbatim::check
