#include "emu/check/data_rules.hpp"

#include <fmt/core.h>

#include "emu/memory/sparse_fill.hpp"

namespace verbatim::check {
namespace {

constexpr std::size_t kMostSteps = 64;

bool came_before_launch(const Process& process, const Message& message) {
  return message.landed != 0 && message.landed <= process.launched;
}

// Benchmarks such as UCX's count their writes there, and are content if a later count arrives early.
bool is_last_word(const Message& message, memory::Address address) {
  return message.opcode == nic::WqeOpcode::kWrite && message.length > kFlagBytes &&
         message.local.length == message.length &&
         address + kFlagBytes >= message.local.address + message.length;
}

bool hosts_have_told(const Knowledge& knowledge, const Message& message) {
  const auto& steps = message.queue->learnt;
  const auto step = std::ranges::lower_bound(steps, message.tick, {}, &std::pair<Tick, Tick>::first);
  return step != steps.end() && step->second <= knowledge.hosts;
}

void note_signaled(const Process& process, Queue& queue, Tick tick) {
  if (queue.poller == &process) queue.signaled = std::max(queue.signaled, tick);
}

}  // namespace

bool DataRules::knows_of(const Knowledge& knowledge, const Message& message) {
  return knowledge.of(message.queue->agent) >= message.tick || hosts_have_told(knowledge, message);
}

void DataRules::add_news(Knowledge& knowledge, const Message& message) {
  knowledge.join(*message.knowledge);
  knowledge.join(*message.queue->awaited);
  knowledge.raise(message.queue->process->agent, message.tick);
  if (!message.relaxed) knowledge.raise(message.queue->agent, message.tick);
}

// The oldest steps merge, which can only make their messages seem known sooner.
void DataRules::note_learnt(Queue& queue, Tick tick) {
  if (!queue.learnt.empty() && queue.learnt.back().first >= tick) return;
  queue.learnt.emplace_back(tick, ledger_.tick());
  if (queue.learnt.size() <= kMostSteps) return;
  queue.learnt[1].second = queue.learnt[0].second;
  queue.learnt.pop_front();
}

void DataRules::note_learnt(const Knowledge& knowledge) {
  knowledge.for_each([&](Agent agent, Tick tick) {
    if (Queue* queue = ledger_.queue_of(agent)) note_learnt(*queue, tick);
  });
}

void DataRules::learn(Process& process, Spans::Span& span) {
  if (std::exchange(span.seen_by, process.agent) == process.agent) return;
  Knowledge& knows = process.knows.change();
  knows.join(*span.tells);
  note_learnt(*span.tells);
  span.tells->for_each([&](Agent agent, Tick tick) {
    if (Queue* queue = ledger_.queue_of(agent)) note_signaled(process, *queue, tick);
  });
  if (!span.message) return;
  Message& message = *span.message;
  add_news(knows, message);
  message.seen = message.relaxed;
  if (message.relaxed) return;
  note_learnt(*message.queue, message.tick);
  note_signaled(process, *message.queue, message.tick);
}

void DataRules::report_early_read(const Process& process, const Site& site, const Message& message,
                                  bool lowered, const char* when) {
  // The reader has had a later word from the same poster, which cannot have come on this QP, or came relaxed.
  const bool misled = process.knows->of(message.queue->process->agent) >= message.tick;
  const bool passed = misled && message.queue->has_relaxed;
  ledger_.report(
      as_warning(misled && !passed ? rule::kCrossQpSignal : rule::kEarlyRead, lowered), site, message.site,
      [&] {
        std::string remedy =
            "wait for a signal that follows it on its QP, or for its completion, before reading";
        if (misled)
          remedy =
              "the signal that was seen came on another QP, and QPs keep no order among them. Signal on this "
              "one, or flush it first";
        if (passed)
          remedy =
              "the signal that was seen came through a key with relaxed ordering, so it may pass the data. "
              "Register the signal's memory without that";
        return Lines{
            fmt::format("reads data {}, and no signal or completion that it has seen covers it", when),
            "the data is that of " + ledger_.describe(message), remedy};
      });
}

void DataRules::report_late_write(const Site& site, const Message& message, bool lowered,
                                  const std::string& what) {
  ledger_.report(as_warning(rule::kLateWrite, lowered), site, message.site, [&] {
    return Lines{what, "that is " + ledger_.describe(message),
                 "before a buffer is used again, its owner must have seen the last write to it, and must "
                 "then tell the writers that it is free"};
  });
}

void DataRules::read(Process& process, const gpu::Access& access, const Site& site, Spans::Span& span,
                     memory::Address end) {
  if (!span.message) return learn(process, span);
  Message& message = *span.message;
  const bool known = is_known(*process.knows, message);
  const bool only_polled = message.polled_end != 0 && message.queue->signaled < message.tick &&
                           !hosts_have_told(*process.knows, message);
  if (!access.instruction->access.is_strong()) {
    if (!known) {
      report_early_read(process, site, message,
                        came_before_launch(process, message) || is_atomic(message.opcode),
                        message.landed != 0 ? "that happens to have landed" : "that has not all landed");
    } else if (only_polled) {
      read_polled_payload(site, message, end);
    }
    return;
  }
  // A response that has not come tells nothing.
  if (message.queue->process == &process && awaits_response(message.opcode) && message.landed == 0) return;
  if (message.length > kFlagBytes && (only_polled || !known))
    return poll_payload(process, access, site, message, end);
  check_passing(process, site, message);
  learn(process, span);
}

void DataRules::check_store(const Process& process, const Site& site, memory::Address address, Page& page,
                            unsigned first, unsigned end) {
  const bool copies = !site.in_kernel();
  for (const Spans::Span& span : page.sources.overlapping(first, end)) {
    const Message& message = *span.message;
    if (is_known(*process.knows, message) || (copies && message.landed != 0)) continue;
    ledger_.report(as_warning(rule::kSourceChanged,
                              came_before_launch(process, message) || is_last_word(message, address)),
                   site, message.site, [&] {
                     return Lines{fmt::format("stores to the source of a transfer {}",
                                              message.completed ? "whose completion it has not seen"
                                                                : "that has not completed"),
                                  "that is " + ledger_.describe(message),
                                  "the NIC reads a source late, and again after a loss. Flush that QP first"};
                   });
  }
  for (const Spans::Span& span : page.written.overlapping(first, end)) {
    if (span.message && !is_known(*process.knows, *span.message) && !(copies && span.message->landed != 0))
      report_late_write(
          site, *span.message, came_before_launch(process, *span.message),
          "stores over a NIC's write that it has not waited for, and that could as well land later");
  }
  page.sources.erase(first, end);
  page.written.erase(first, end);
}

void DataRules::accessed(Process& process, const gpu::Access& access, Page& page, unsigned first,
                         unsigned end, std::uint32_t done) {
  const Site site = ledger_.sites.of(access, done);
  const bool strong = access.instruction->access.is_strong();
  const bool atomic = access.instruction->access.is_atomic();
  if (access.write) {
    if (!atomic && !(page.sources.empty() && page.written.empty()))
      check_store(process, site, access.address + done, page, first, end);
    // Other processes map these bytes, and may poll them.
    if (strong && access.region->is_shared()) {
      Spans::Span flag{static_cast<std::uint16_t>(first), static_cast<std::uint16_t>(end), nullptr,
                       process.knows, process.agent};
      flag.tells.change().raise(process.agent, ledger_.step());
      page.written.put(std::move(flag));
    }
  } else {
    for (Spans::Span& span : page.written.overlapping(first, end)) {
      if (span.seen_by != process.agent)
        read(process, access, span.first > first ? ledger_.sites.of(access, done + span.first - first) : site,
             span, access.address + done + std::min<unsigned>(end, span.end) - first);
    }
    if (strong && !access.region->on_gpu && page.queues.empty()) host_acted(process);
  }
  if (atomic || (strong && !access.write)) return;
  page.toucher = process.agent;
  page.touch(first, end,
             {0, ledger_.tick(), site.line % (1U << 21), site.thread % 1024, access.write, site.block},
             access.size);
  // Kernels clear hundreds of megabytes, as NVSHMEM's start-up does, and that must take no memory.
  const memory::Region& region = *access.region;
  if (access.write && end == Page::kBytes && region.on_gpu && region.bytes != nullptr &&
      memory::is_zero({region.bytes + (access.address + done - first - region.base), Page::kBytes}))
    page.merge_touches();
}

// A host may poll by copying, and may tell a running kernel something by copying.
void DataRules::copied(Process& process, memory::Address address, std::uint64_t size, bool write) {
  if (process.space->find(address, 1) == nullptr) return;
  host_acted(process);
  if (!write) {
    return ledger_.for_each_page(process, address, size, false,
                                 [&](Page& page, unsigned first, unsigned end, std::uint64_t /*done*/) {
                                   for (Spans::Span& span : page.written.overlapping(first, end)) {
                                     if (!span.message || span.message->landed != 0) learn(process, span);
                                   }
                                 });
  }
  const Site site{.line = Site::kCopyEngine, .rank = process.rank};
  const Touch touch{0, ledger_.tick(), Site::kCopyEngine, 0, 1, 0};
  const Location start = Ledger::locate(process, address);
  ledger_.shadow.note_copy(start, size, process.agent, touch);
  ledger_.shadow.for_each_page(start, size, false,
                               [&](Page& page, unsigned first, unsigned end, std::uint64_t done) {
                                 check_store(process, site, address + done, page, first, end);
                                 page.toucher = process.agent;
                                 page.touch(first, end, touch, Page::kBytes);
                               });
}

}  // namespace verbatim::check
