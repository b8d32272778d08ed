// The NIC's side of the rules of payload: what a message reads and writes, and what it tells.
#include <fmt/core.h>

#include <cstring>
#include <set>

#include "emu/check/data_rules.hpp"

namespace verbatim::check {
namespace {

using fabric::Operation;

constexpr std::uint32_t kCqeBytes = 64;

std::optional<nic::Mapping> resolve(const nic::QueuePair& qp, std::uint32_t key, memory::Address address,
                                    std::uint32_t length, std::uint8_t access) {
  return qp.nic().keys().resolve(key, {qp.spec().pd, qp.number()}, address, length, access);
}

bool kernels_reach(const nic::Mapping& place) {
  return place.on_gpu || place.space->find(place.address, 1) != nullptr;
}

Spans::Span span_of(unsigned first, unsigned end, std::shared_ptr<Message> message) {
  return {static_cast<std::uint16_t>(first), static_cast<std::uint16_t>(end), std::move(message)};
}

std::uint64_t cq_key(const nic::QueuePair& qp, std::uint32_t cq) {
  return std::uint64_t{qp.nic().id()} << 32 | cq;
}

}  // namespace

// The place that a response will fill counts as written from now on. That of an atomic is often a shared
// sink.
void DataRules::posted(const std::shared_ptr<Message>& message, const nic::SendWqe& wqe) {
  Queue& queue = *message->queue;
  if (wqe.opcode == nic::WqeOpcode::kWait && std::ranges::count(queue.awaited_cqs, wqe.awaited_cq) == 0)
    queue.awaited_cqs.push_back(wqe.awaited_cq);
  if (is_local(wqe.opcode)) return;
  for (const nic::Segment& segment : wqe.data.segments) {
    const auto place =
        segment.is_inline ? std::nullopt
                          : resolve(*queue.qp, segment.key, segment.address, segment.length, nic::kLocalRead);
    if (!place || place->space != queue.process->space || !kernels_reach(*place)) continue;
    ledger_.for_each_page(
        *queue.process, place->address, is_atomic(wqe.opcode) ? wqe.atomic_bytes : segment.length, true,
        [&](Page& page, unsigned first, unsigned end, std::uint64_t /*done*/) {
          (awaits_response(wqe.opcode) ? page.written : page.sources).put(span_of(first, end, message));
        });
  }
}

void DataRules::executing(const nic::QueuePair& qp, const fabric::Packet& request,
                          const nic::ScatterList* receive, std::uint64_t offset) {
  Queue* sender = ledger_.find(request.route.source, request.work.qp);
  const std::shared_ptr<Message> message =
      sender != nullptr ? sender->message(nic::WqeIndex(request.work.wqe)) : nullptr;
  Process* target = ledger_.find(*qp.spec().space);
  if (!message || target == nullptr) return;
  const fabric::OpcodeTraits& kind = traits(request.rdma().opcode);
  sender->peer_rank = target->rank;
  if (sender->qp != nullptr && sender->qp->route().reorderable) message->placement = Placement::kLoad;
  for (const std::uint32_t cq : sender->awaited_cqs)
    sender->awaited.change().join(*cqs_[cq_key(*sender->qp, cq)]);

  if (receive != nullptr || kind.immediate) {
    // It has waited for a receive, and so for all that its target did before posting that.
    for (SharedKnowledge* knowledge : {&sender->awaited, &sender->answers}) {
      knowledge->change().join(*target->knows);
      knowledge->change().raise(target->agent, ledger_.tick());
    }
    ledger_.step();
  }
  if (receive != nullptr) {
    std::uint32_t left = request.payload_bytes;
    for (const nic::Segment& segment : receive->segments) {
      const std::uint64_t skipped = std::min<std::uint64_t>(offset, segment.length);
      const auto size = static_cast<std::uint32_t>(std::min<std::uint64_t>(left, segment.length - skipped));
      if (const auto place = resolve(qp, segment.key, segment.address + skipped, size, nic::kLocalWrite))
        arrive({message, *target, *place, {}}, size);
      offset -= skipped;
      left -= size;
    }
  } else {
    const bool writes = kind.operation == Operation::kWrite;
    const std::uint32_t size = writes ? request.payload_bytes : request.rdma().remote.length;
    const auto place = resolve(qp, request.rdma().remote.rkey, request.rdma().remote.address, size, nic::kLocalRead);
    if (place && !writes) answer(*sender, *target, *place, size);
    if (place && kind.operation != Operation::kRead) {
      note_placement(qp, request, *target, *message);
      const bool has_data = writes && request.payload != nullptr;
      arrive({message, *target, *place, {has_data ? request.payload->data() : nullptr, has_data ? size : 0}},
             size);
    }
  }
  if (!kind.last) return;
  if (kind.operation != Operation::kRead) message->landed = ledger_.tick();
  if (Queue* own = ledger_.find(qp.nic().id(), qp.spec().dc_target != 0 ? qp.spec().dc_target : qp.number());
      own != nullptr && (receive != nullptr || kind.immediate))
    add_news(own->received.change(), *message);
}

// What a read or an atomic fetches may be a flag: one that the target stored, or that another NIC did.
void DataRules::answer(Queue& asker, Process& target, const nic::Mapping& place, std::uint32_t size) {
  Knowledge& answers = asker.answers.change();
  answers.join(*target.knows);
  answers.raise(target.agent, ledger_.step());
  if (!place.on_gpu) answers.hosts = ledger_.step();
  ledger_.shadow.for_each_page(Ledger::locate(target, place.address), std::min(size, kCqeBytes), false,
                               [&](Page& page, unsigned first, unsigned end, std::uint64_t /*done*/) {
                                 for (const Spans::Span& span : page.written.overlapping(first, end)) {
                                   answers.join(*span.tells);
                                   if (span.message) add_news(answers, *span.message);
                                 }
                               });
}

void DataRules::arrive(const Arrival& arrival, std::uint32_t size) {
  Message& message = *arrival.message;
  if (arrival.place.space != arrival.target.space) return;
  // Host code may be polling it.
  if (!arrival.place.on_gpu) note_learnt(*message.queue, message.tick);
  if (!kernels_reach(arrival.place) && message.length > kFlagBytes) return;
  ledger_.for_each_page(arrival.target, arrival.place.address, size, true,
                        [&](Page& page, unsigned first, unsigned end, std::uint64_t done) {
                          check_touches(arrival, page, first, end);
                          Spans::Span span = span_of(first, end, arrival.message);
                          for (const Spans::Span& old : page.written.overlapping(first, end)) {
                            if (old.message && old.message != arrival.message &&
                                !(is_atomic(old.message->opcode) && is_atomic(message.opcode))) {
                              const unsigned from = std::max<unsigned>(first, old.first);
                              check_order(arrival, *old.message, done + from - first,
                                          std::min<unsigned>(end, old.end) - from);
                            }
                            // A sum tells of all its terms.
                            if (!is_atomic(message.opcode) || old.seen_by == arrival.target.agent) continue;
                            span.tells = old.tells;
                            if (old.message) add_news(span.tells.change(), *old.message);
                          }
                          page.written.put(std::move(span));
                        });
}

void DataRules::check_touches(const Arrival& arrival, Page& page, unsigned first, unsigned end) {
  const Message& message = *arrival.message;
  const Process* toucher = ledger_.process_of(page.toucher);
  if (toucher == nullptr) return;
  const Queue& queue = *message.queue;
  const Tick ordered =
      std::max({message.knowledge->hosts, message.knowledge->of(page.toucher), queue.awaited->hosts,
                queue.awaited->of(page.toucher), queue.process == toucher ? message.tick : 0});
  page.take_touches(first, end, ordered, [&](const Touch& touch) {
    const Site site{touch.line, touch.thread, touch.block, toucher->rank};
    const bool was_under_way = message.tick < touch.tick;
    if (was_under_way && touch.write == 0)
      return report_early_read(*toucher, site, message, is_atomic(message.opcode), "that lands only later");
    // A fill is ahead of the host on real GPUs, though CUDA does not promise it.
    if (!was_under_way && (!site.in_kernel() || (touch.write == 0 && is_atomic(message.opcode)))) return;
    report_late_write(
        site, message, !was_under_way,
        was_under_way
            ? "stored to memory while a NIC's write to it was under way, and that has now landed on top"
            : "used memory that a NIC has now written, and nothing made the writer wait for that");
  });
}

// Benchmarks write the same bytes to one place from many QPs, so only differing bytes count.
void DataRules::check_order(const Arrival& arrival, const Message& earlier, std::uint64_t offset,
                            unsigned size) {
  const Message& later = *arrival.message;
  const Queue& queue = *later.queue;
  const bool same_qp = earlier.queue == &queue;
  if (earlier.opcode == nic::WqeOpcode::kRead || is_send(later.opcode)) return;
  if (same_qp && (queue.qp == nullptr || !queue.qp->route().reorderable || is_atomic(later.opcode))) return;
  if (knows_of(*later.knowledge, earlier) || knows_of(*queue.awaited, earlier)) return;
  // Whoever saw a relaxed one may have said so, which no clock records.
  if (earlier.seen) return;
  std::array<std::byte, Page::kBytes> present;
  if (!arrival.data.empty() &&
      arrival.place.space->read(arrival.place.address + offset, std::span(present).first(size)) &&
      std::memcmp(present.data(), &arrival.data[offset], size) == 0)
    return;
  ledger_.report(as_warning(rule::kUnorderedWrites, !later.site.in_kernel()), later.site, earlier.site, [&] {
    return Lines{
        fmt::format("writes to {:#x} at rank {}, and nothing orders that against another write there",
                    arrival.place.address + offset, arrival.target.rank),
        "this is " + ledger_.describe(later), "the other is " + ledger_.describe(earlier),
        same_qp ? "under spraying or adaptive routing the older value may land last. Add with an atomic, or "
                  "flush in between"
                : "either may land last. Use one QP, an atomic, or a word for each writer"};
  });
}

void DataRules::prune() {
  std::set<std::uint64_t> in_use;
  for (const Queue& queue : ledger_.queues()) {
    if (queue.qp == nullptr) continue;
    for (const std::uint32_t cq : {queue.qp->spec().send_cq, queue.qp->spec().receive_cq})
      in_use.insert(cq_key(*queue.qp, cq));
  }
  for (auto next = cqs_.begin(); next != cqs_.end();) {
    auto& [key, tells] = *next;
    ledger_.prune(tells);
    bool needed = in_use.contains(key);
    tells->for_each(
        [&](Agent agent, Tick /*tick*/) { needed = needed || ledger_.queue_of(agent) != nullptr; });
    next = needed ? std::next(next) : cqs_.erase(next);
  }
}

void DataRules::completed(Queue& queue, const nic::Completion& completion) {
  SharedKnowledge& tells = cqs_[cq_key(*queue.qp, completion.cq)];
  if (completion.of_requester()) {
    const std::shared_ptr<Message> message = queue.message(completion.index);
    if (!message) return;
    // It speaks for the unsignaled WQEs before it.
    for (std::uint32_t back = 0; back < queue.slots.size(); ++back) {
      Message* earlier = queue.slot(nic::WqeIndex(completion.index.value() - back)).message.get();
      if (earlier == nullptr || earlier->tick > message->tick || earlier->tick <= tells->of(queue.agent))
        break;
      earlier->completed = true;
      if (earlier->landed == 0) earlier->landed = ledger_.tick();
    }
    tells.change().join(*queue.answers);
    tells.change().raise(queue.agent, message->tick);
  } else {
    tells.change().join(*queue.received);
  }
  const nic::CompletionQueue& cq = queue.qp->nic().cq(completion.cq);
  if (cq.space() != queue.process->space) return;
  const memory::Address address = cq.address_of(cq.produced() - 1);
  const memory::Region* region = queue.process->space->find(address, kCqeBytes);
  // Host code may be polling it.
  if (region == nullptr || !region->on_gpu) {
    completion.of_requester() ? note_learnt(queue, tells->of(queue.agent)) : note_learnt(*queue.received);
  }
  if (region == nullptr) return;
  ledger_.shadow.for_each_page(Ledger::locate(*queue.process, region, address), kCqeBytes, true,
                               [&](Page& page, unsigned first, unsigned end, std::uint64_t /*done*/) {
                                 page.written.put({static_cast<std::uint16_t>(first),
                                                   static_cast<std::uint16_t>(end), nullptr, tells});
                               });
}

}  // namespace verbatim::check
