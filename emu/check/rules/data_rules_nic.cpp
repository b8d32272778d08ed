// The part of DataRules that follows the NIC: which memory each message reads and writes, whether it races
// with other accesses, and what a reader of its data or its CQE learns. A message is a posted send WQE, and
// its "target" is the process that owns the responding QP.
#include <fmt/core.h>

#include <cstring>
#include <set>

#include "emu/check/rules/data_rules.hpp"

namespace verbatim::check {
namespace {

using fabric::Operation;

constexpr std::uint32_t kCqeBytes = 64;
// Only this many bytes at the start of an RDMA read are searched for flags, whose writers' clocks the
// response then carries. A larger value would find more flags, but make a long read slower to check.
constexpr std::uint32_t kMaxBytesSearchedForFlags = 64;

std::optional<nic::Mapping> resolve_key(const nic::QueuePair& qp, std::uint32_t key, memory::Address address,
                                        std::uint32_t length, std::uint8_t access) {
  return qp.nic().keys().resolve(key, {qp.spec().pd, qp.number()}, address, length, access);
}

bool is_visible_to_kernels(const nic::Mapping& mapping) {
  return mapping.on_gpu || mapping.space->find(mapping.address, 1) != nullptr;
}

std::uint64_t cq_key(const nic::QueuePair& qp, std::uint32_t cq) { return nic_object_key(qp.nic().id(), cq); }

}  // namespace

void DataRules::on_post(const std::shared_ptr<Message>& message, const nic::SendWqe& wqe) {
  TrackedQp& queue = *message->queue;
  if (wqe.opcode == nic::WqeOpcode::kWait && std::ranges::count(queue.awaited_cqs, wqe.awaited_cq) == 0)
    queue.awaited_cqs.push_back(wqe.awaited_cq);
  if (is_local(wqe.opcode)) return;
  for (const nic::Segment& segment : wqe.data.segments) {
    if (segment.is_inline) continue;
    const auto buffer = resolve_key(*queue.qp, segment.key, segment.address, segment.length, nic::kLocalRead);
    if (!buffer || buffer->space != queue.process->space || !is_visible_to_kernels(*buffer)) continue;
    // An atomic fills only its operand's size. Its segment is often a larger scratch buffer that others
    // share.
    const std::uint32_t size = is_atomic(wqe.opcode) ? wqe.atomic_bytes : segment.length;
    ledger_.for_each_page(
        *queue.process, buffer->address, size, MissingPages::kCreate, [&](const PagePart& part) {
          // The buffer that a response will fill counts as written from now on.
          SpanList& spans = awaits_response(wqe.opcode) ? part.page.written : part.page.sources;
          spans.assign(Span(part.bytes, message));
        });
  }
}

void DataRules::on_request(const nic::QueuePair& qp, const fabric::Packet& request,
                           const nic::ScatterList* receive, std::uint64_t offset) {
  TrackedQp* sender = ledger_.find_queue(request.route.source, request.work.qp);
  if (sender == nullptr) return;
  const std::shared_ptr<Message> message = sender->find_message(nic::WqeIndex(request.work.wqe));
  TrackedProcess* target = ledger_.find_process(*qp.spec().space);
  if (!message || target == nullptr) return;
  const fabric::OpcodeTraits& kind = traits(request.rdma().opcode);
  sender->peer_rank = target->rank;
  if (sender->qp != nullptr && sender->qp->route().is_reorderable)
    message->ordering_unit = OrderingUnit::kLoad;
  // A WAIT WQE holds the QP until another CQ has an entry, so the message follows all that such a CQ reports.
  for (const std::uint32_t cq : sender->awaited_cqs)
    sender->dependency_clock.modify().join(*cq_clocks_[cq_key(*sender->qp, cq)]);

  const bool consumes_receive = receive != nullptr || kind.has_immediate;
  if (consumes_receive) {
    // The message had to wait for a receive WQE, so it happens after all that the target did before posting
    // one.
    for (SharedClock* clock : {&sender->dependency_clock, &sender->responder_clock}) {
      clock->modify().join(*target->clock);
      clock->modify().advance(target->agent, ledger_.current_tick());
    }
    ledger_.end_tick();
  }
  if (receive != nullptr) {
    on_send_packet(qp, message, *target, *receive, offset, request.payload_bytes);
  } else {
    on_rdma_packet(qp, message, *target, request);
  }

  if (!kind.is_last) return;
  if (kind.operation != Operation::kRead) message->arrival_tick = ledger_.current_tick();
  const std::uint32_t receiver_number = qp.spec().dc_target != 0 ? qp.spec().dc_target : qp.number();
  TrackedQp* receiver = ledger_.find_queue(qp.nic().id(), receiver_number);
  if (receiver != nullptr && consumes_receive) join_message(receiver->receive_clock.modify(), *message);
}

// A packet of a send puts `size` bytes at `offset` in the receive WQE's scatter list.
void DataRules::on_send_packet(const nic::QueuePair& qp, const std::shared_ptr<Message>& message,
                               TrackedProcess& target, const nic::ScatterList& receive, std::uint64_t offset,
                               std::uint32_t size) {
  for (const nic::Segment& segment : receive.segments) {
    const std::uint64_t skipped = std::min<std::uint64_t>(offset, segment.length);
    const auto length = static_cast<std::uint32_t>(std::min<std::uint64_t>(size, segment.length - skipped));
    if (const auto buffer = resolve_key(qp, segment.key, segment.address + skipped, length, nic::kLocalWrite))
      record_write({.message = message, .target = target, .destination = *buffer, .size = length});
    offset -= skipped;
    size -= length;
  }
}

// A packet of an RDMA write, an RDMA read or an atomic. An atomic both reads and writes.
void DataRules::on_rdma_packet(const nic::QueuePair& qp, const std::shared_ptr<Message>& message,
                               TrackedProcess& target, const fabric::Packet& request) {
  const Operation operation = traits(request.rdma().opcode).operation;
  const bool is_write = operation == Operation::kWrite;
  const std::uint32_t size = is_write ? request.payload_bytes : request.rdma().remote.length;
  const auto buffer =
      resolve_key(qp, request.rdma().remote.rkey, request.rdma().remote.address, size, nic::kLocalRead);
  if (!buffer) return;
  if (!is_write) record_response(*message->queue, target, *buffer, size);
  if (operation == Operation::kRead) return;
  record_ordering(qp, request, target, *message);
  IncomingWrite write{.message = message, .target = target, .destination = *buffer, .size = size};
  if (is_write && request.payload != nullptr) write.data = {request.payload->data(), size};
  record_write(write);
}

// A read or an atomic may fetch a flag that the target or another NIC has stored, so the response carries the
// clocks of both.
void DataRules::record_response(TrackedQp& requester, TrackedProcess& target, const nic::Mapping& source,
                                std::uint32_t size) {
  VectorClock& clock = requester.responder_clock.modify();
  clock.join(*target.clock);
  clock.advance(target.agent, ledger_.end_tick());
  if (!source.on_gpu) clock.host_tick = ledger_.end_tick();
  const Location start = Ledger::location_of(target, source.address);
  const std::uint32_t searched = std::min(size, kMaxBytesSearchedForFlags);
  ledger_.shadow.for_each_page(start, searched, MissingPages::kSkip, [&](const PagePart& part) {
    for (const Span& span : part.page.written.overlapping(part.bytes)) {
      clock.join(*span.extra_clock);
      if (span.message) join_message(clock, *span.message);
    }
  });
}

void DataRules::record_write(const IncomingWrite& write) {
  const Message& message = *write.message;
  const nic::Mapping& destination = write.destination;
  if (destination.space != write.target.space) return;
  // The checker cannot see host code poll host memory, so it assumes that the host sees the write at once.
  if (!destination.on_gpu) mark_known(*message.queue, message.tick);
  // No kernel can race with payload in memory that it cannot reach. A flag there is still recorded, because
  // an RDMA read or an atomic may fetch it.
  if (!is_visible_to_kernels(destination) && message.length > kMaxFlagBytes) return;

  const auto record_part = [&](const PagePart& part) {
    check_earlier_accesses(write, part);
    Span span(part.bytes, write.message);
    for (const Span& old : part.page.written.overlapping(part.bytes)) {
      const bool is_other_message = old.message && old.message != write.message;
      if (is_other_message && !(is_atomic(old.message->opcode) && is_atomic(message.opcode))) {
        const ByteRange overlap{std::max<unsigned>(part.bytes.begin, old.begin),
                                std::min<unsigned>(part.bytes.end, old.end)};
        check_write_order(write, *old.message, part.offset + overlap.begin - part.bytes.begin,
                          overlap.size());
      }
      // An atomic's result includes the earlier updates, so a thread or NIC that reads it learns of those
      // too.
      if (is_atomic(message.opcode) && old.synchronized_reader != write.target.agent) {
        span.extra_clock = old.extra_clock;
        if (old.message) join_message(span.extra_clock.modify(), *old.message);
      }
    }
    part.page.written.assign(std::move(span));
  };
  ledger_.for_each_page(write.target, destination.address, write.size, MissingPages::kCreate, record_part);
}

// Reports the accesses by kernels and copies to the destination that are not ordered before the message.
void DataRules::check_earlier_accesses(const IncomingWrite& write, const PagePart& part) {
  const Message& message = *write.message;
  const TrackedProcess* accessor = ledger_.process_of(part.page.last_accessor);
  if (accessor == nullptr) return;
  const TrackedQp& queue = *message.queue;
  // Accesses up to this tick happen before the message. A process's own accesses precede what it posts later.
  Tick ordered_until = queue.process == accessor ? message.tick : 0;
  for (const VectorClock* clock : {&*message.poster_clock, &*queue.dependency_clock})
    ordered_until = std::max({ordered_until, clock->host_tick, clock->tick_of(accessor->agent)});

  part.page.extract_accesses(part.bytes, ordered_until, [&](const AccessRecord& access) {
    const Site site = access.site(accessor->rank);
    const bool is_load = access.is_write == 0;
    const bool message_was_in_flight = message.tick < access.tick;
    if (message_was_in_flight && is_load) {
      report_early_read(*accessor, site, message, /*is_warning=*/is_atomic(message.opcode),
                        "the data arrived after the read");
    } else if (message_was_in_flight) {
      report_late_write(
          site, message, /*is_warning=*/false,
          "stored to memory while a NIC's write to the same bytes was in flight, and that write "
          "has now overwritten the store");
    } else if (site.is_in_kernel() && !(is_load && is_atomic(message.opcode))) {
      // The access came before the message was posted, but only by luck. Copies and memsets are exempt,
      // because real GPUs finish them before the host moves on, though CUDA does not promise that.
      report_late_write(
          site, message, /*is_warning=*/true,
          "accessed memory that a NIC has now overwritten, and nothing made the sender wait for "
          "that access");
    }
  });
}

void DataRules::check_write_order(const IncomingWrite& write, const Message& earlier, std::uint64_t offset,
                                  unsigned size) {
  const Message& later = *write.message;
  const TrackedQp& queue = *later.queue;
  if (earlier.opcode == nic::WqeOpcode::kRead || is_send(later.opcode)) return;
  const bool is_same_qp = earlier.queue == &queue;
  const bool may_be_reordered =
      queue.qp != nullptr && queue.qp->route().is_reorderable && !is_atomic(later.opcode);
  if (is_same_qp && !may_be_reordered) return;
  if (happens_before(earlier, *later.poster_clock) || happens_before(earlier, *queue.dependency_clock))
    return;
  // A signal through a key with relaxed ordering enters no clock as a message of its QP. Its reader may have
  // replied to it, which would order the two writes without any clock showing it.
  if (earlier.was_relaxed_signal_read) return;
  // Benchmarks write the same bytes to one place from many QPs, so only differing bytes are reported.
  const memory::Address address = write.destination.address + offset;
  std::array<std::byte, ShadowPage::kBytes> old_bytes;
  if (!write.data.empty() && write.destination.space->read(address, std::span(old_bytes).first(size)) &&
      std::memcmp(old_bytes.data(), &write.data[offset], size) == 0)
    return;

  // Host code may have ordered the writes in a way that the checker cannot see.
  const bool is_warning = !later.site.is_in_kernel();
  ledger_.report(warning_if(rule::kUnorderedWrites, is_warning), later.site, earlier.site, [&] {
    return FindingText{
        .action =
            fmt::format("writes to {:#x} on rank {}, and nothing orders this write with another write to "
                        "the same address",
                        address, write.target.rank),
        .details = {"this write is " + ledger_.describe(later),
                    "the other write is " + ledger_.describe(earlier)},
        .remedy = is_same_qp
                      ? "under spraying or adaptive routing the older value can arrive last. Use an "
                        "atomic add, or flush the QP between the writes"
                      : "either value can arrive last. Send both on one QP, use an atomic, or give each "
                        "writer its own word"};
  });
}

// A CQE also completes the unsignaled WQEs before it, back to the WQE of the previous CQE.
void DataRules::mark_completed(TrackedQp& queue, const Message& message, Tick previous_cqe_tick) {
  for (std::uint32_t back = 0; back < queue.slots.size(); ++back) {
    Message* earlier = queue.slot(nic::WqeIndex(message.index.value() - back)).message.get();
    if (earlier == nullptr || earlier->tick > message.tick || earlier->tick <= previous_cqe_tick) break;
    earlier->is_completed = true;
    if (!earlier->has_arrived()) earlier->arrival_tick = ledger_.current_tick();
  }
}

void DataRules::on_completion(TrackedQp& queue, const nic::Completion& completion) {
  SharedClock& cq_clock = cq_clocks_[cq_key(*queue.qp, completion.cq)];
  if (completion.is_for_send_queue()) {
    const std::shared_ptr<Message> message = queue.find_message(completion.index);
    if (!message) return;
    mark_completed(queue, *message, cq_clock->tick_of(queue.agent));
    cq_clock.modify().join(*queue.responder_clock);
    cq_clock.modify().advance(queue.agent, message->tick);
  } else {
    cq_clock.modify().join(*queue.receive_clock);
  }

  const nic::CompletionQueue& cq = queue.qp->nic().cq(completion.cq);
  if (cq.space() != queue.process->space) return;
  const memory::Address address = cq.address_of(cq.produced() - 1);
  const memory::Region* region = queue.process->space->find(address, kCqeBytes);
  // The checker cannot see host code poll a CQ in host memory, so it assumes that the host sees the CQE at
  // once.
  if (region == nullptr || !region->on_gpu) {
    if (completion.is_for_send_queue()) {
      mark_known(queue, cq_clock->tick_of(queue.agent));
    } else {
      mark_known(*queue.receive_clock);
    }
  }
  if (region == nullptr) return;
  const Location start = Ledger::location_of(*queue.process, region, address);
  ledger_.shadow.for_each_page(start, kCqeBytes, MissingPages::kCreate, [&](const PagePart& part) {
    Span cqe(part.bytes, /*owner=*/nullptr);
    cqe.extra_clock = cq_clock;
    part.page.written.assign(std::move(cqe));
  });
}

void DataRules::prune_cq_clocks() {
  std::set<std::uint64_t> cqs_in_use;
  for (const TrackedQp& queue : ledger_.queues()) {
    if (queue.qp == nullptr) continue;
    cqs_in_use.insert(cq_key(*queue.qp, queue.qp->spec().send_cq));
    cqs_in_use.insert(cq_key(*queue.qp, queue.qp->spec().receive_cq));
  }
  for (auto entry = cq_clocks_.begin(); entry != cq_clocks_.end();) {
    auto& [key, clock] = *entry;
    ledger_.prune(clock);
    bool is_needed = cqs_in_use.contains(key);
    clock->for_each([&](Agent agent, Tick /*tick*/) {
      if (ledger_.queue_of(agent) != nullptr) is_needed = true;
    });
    entry = is_needed ? std::next(entry) : cq_clocks_.erase(entry);
  }
}

}  // namespace verbatim::check
