// The part of DataRules that checks the loads and stores of kernels and CUDA copies. As in PTX, a "strong"
// access is one that is volatile, atomic, or has a memory order. Only strong loads synchronize. A message is
// a posted send WQE, and data_rules.hpp says when a process "knows of" one.
#include <fmt/core.h>

#include "emu/check/rules/data_rules.hpp"
#include "emu/memory/sparse_fill.hpp"

namespace verbatim::check {
namespace {

// Whether the message arrived before the process's latest kernel launch. Host code may have waited for such a
// message in a way that the checker cannot see, so a conflict with it is only a warning.
bool arrived_before_launch(const TrackedProcess& process, const Message& message) {
  return message.has_arrived() && message.arrival_tick <= process.last_launch_tick;
}

// Benchmarks such as UCX's keep a counter in the last word of a write's source, and do not mind if a later
// value arrives early. So overwriting that word is only a warning.
bool is_last_word_of_source(const Message& message, memory::Address address) {
  const nic::Segment& source = message.first_segment;
  return message.opcode == nic::WqeOpcode::kWrite && message.length > kMaxFlagBytes &&
         source.length == message.length && address + kMaxFlagBytes >= source.address + message.length;
}

// Whether the store has reached the end of a page of GPU memory, and the whole page is now zero.
bool has_finished_clearing_page(const gpu::Access& access, const PagePart& part) {
  const memory::Region& region = *access.region;
  if (part.bytes.end != ShadowPage::kBytes || !region.on_gpu || region.bytes == nullptr) return false;
  const memory::Address page_address = access.address + part.offset - part.bytes.begin;
  return memory::is_zero({region.bytes + (page_address - region.base), ShadowPage::kBytes});
}

}  // namespace

void DataRules::on_kernel_access(TrackedProcess& process, const gpu::Access& access, const PagePart& part) {
  const Site site = ledger_.sites.site_of(access, static_cast<std::uint32_t>(part.offset));
  if (access.is_write) {
    on_kernel_store(process, access, site, part);
  } else {
    on_kernel_load(process, access, site, part);
  }
  // Atomics and polls are meant to race with the NIC's writes, so they are not recorded.
  const bool is_poll = access.instruction->access.is_strong() && !access.is_write;
  if (is_poll || access.instruction->access.is_atomic()) return;
  part.page.last_accessor = process.agent;
  part.page.record_access(part.bytes, AccessRecord::make(site, ledger_.current_tick(), access.is_write),
                          access.bytes_per_lane);
  // Some kernels clear hundreds of megabytes, as NVSHMEM's start-up does. A record for every 32 bytes of that
  // would take too much memory, so a cleared page keeps a single record.
  if (access.is_write && has_finished_clearing_page(access, part)) part.page.compact_accesses();
}

void DataRules::on_kernel_load(TrackedProcess& process, const gpu::Access& access, const Site& site,
                               const PagePart& part) {
  const auto offset_in_access = [&](unsigned offset_in_page) {
    return static_cast<std::uint32_t>(part.offset) + offset_in_page - part.bytes.begin;
  };
  for (Span& span : part.page.written.overlapping(part.bytes)) {
    if (span.synchronized_reader == process.agent) continue;
    const Site lane_site =
        span.begin > part.bytes.begin ? ledger_.sites.site_of(access, offset_in_access(span.begin)) : site;
    const memory::Address end =
        access.address + offset_in_access(std::min<unsigned>(part.bytes.end, span.end));
    check_load({.process = process, .access = access, .site = lane_site, .end = end}, span);
  }
  // A kernel that polls host memory, other than a queue's, may be reading a flag that host code has set.
  if (access.instruction->access.is_strong() && !access.region->on_gpu && part.page.queues.empty())
    on_host_action(process);
}

void DataRules::on_kernel_store(TrackedProcess& process, const gpu::Access& access, const Site& site,
                                const PagePart& part) {
  const bool page_has_messages = !part.page.sources.empty() || !part.page.written.empty();
  if (page_has_messages && !access.instruction->access.is_atomic())
    check_store(process, site, access.address + part.offset, part);
  // A strong store to memory that other processes map may be a flag, which passes on this process's clock.
  if (access.instruction->access.is_strong() && access.region->is_shared()) {
    Span flag(part.bytes, /*owner=*/nullptr);
    flag.extra_clock = process.clock;
    flag.extra_clock.modify().advance(process.agent, ledger_.end_tick());
    flag.synchronized_reader = process.agent;
    part.page.written.assign(std::move(flag));
  }
}

void DataRules::on_copy(TrackedProcess& process, memory::Address address, std::uint64_t size, bool is_write) {
  if (process.space->find(address, 1) == nullptr) return;
  // Host code can use a copy to signal a running kernel, or to poll GPU memory.
  on_host_action(process);
  if (!is_write) {
    ledger_.for_each_page(process, address, size, MissingPages::kSkip, [&](const PagePart& part) {
      for (Span& span : part.page.written.overlapping(part.bytes)) {
        if (!span.message || span.message->has_arrived()) synchronize_with(process, span);
      }
    });
    return;
  }
  const Site site{.line_id = Site::kCopyEngine, .rank = process.rank};
  const AccessRecord record = AccessRecord::make(site, ledger_.current_tick(), is_write);
  const Location start = Ledger::location_of(process, address);
  ledger_.shadow.record_copy(start, size, process.agent, record);
  ledger_.shadow.for_each_page(start, size, MissingPages::kSkip, [&](const PagePart& part) {
    check_store(process, site, address + part.offset, part);
    part.page.last_accessor = process.agent;
    part.page.record_access(part.bytes, record, /*bytes_per_thread=*/ShadowPage::kBytes);
  });
}

void DataRules::check_load(const SpanLoad& load, Span& span) {
  TrackedProcess& process = load.process;
  // A span with no message is a CQE, or a flag that another GPU has stored.
  if (!span.message) {
    synchronize_with(process, span);
    return;
  }
  Message& message = *span.message;
  const bool is_message_known = is_known(*process.clock, message);
  // Polling a flag inside the payload proves less than a signal or a CQE does, because other bytes of the
  // payload may arrive after the flag.
  const bool is_known_only_by_polling = message.polled_end != 0 &&
                                        message.queue->poller_signaled_tick < message.tick &&
                                        !is_known_through_hosts(*process.clock, message);
  if (!load.access.instruction->access.is_strong()) {
    if (!is_message_known) {
      const bool is_warning = arrived_before_launch(process, message) || is_atomic(message.opcode);
      report_early_read(process, load.site, message, is_warning,
                        message.has_arrived() ? "the data happened to have arrived already in this run"
                                              : "the data has not fully arrived");
    } else if (is_known_only_by_polling) {
      check_load_after_payload_poll(load, message);
    }
    return;
  }
  // Polling the destination of a read or an atomic reveals nothing until the response has arrived.
  if (message.queue->process == &process && awaits_response(message.opcode) && !message.has_arrived()) return;
  if (message.length > kMaxFlagBytes && (is_known_only_by_polling || !is_message_known)) {
    check_payload_poll(load, message);
    return;
  }
  check_nvshmem_signal(load, message);
  synchronize_with(process, span);
}

void DataRules::check_store(const TrackedProcess& process, const Site& site, memory::Address address,
                            const PagePart& part) {
  // A copy is issued by host code, which may have waited for the message in a way that the checker cannot
  // see.
  const auto is_ordered_before_store = [&](const Message& message) {
    return is_known(*process.clock, message) || (!site.is_in_kernel() && message.has_arrived());
  };
  for (const Span& span : part.page.sources.overlapping(part.bytes)) {
    const Message& message = *span.message;
    if (is_ordered_before_store(message)) continue;
    const bool is_warning =
        arrived_before_launch(process, message) || is_last_word_of_source(message, address);
    ledger_.report(warning_if(rule::kSourceChanged, is_warning), site, message.site, [&] {
      return FindingText{
          .action = fmt::format("overwrites the source buffer of a transfer {}",
                                message.is_completed ? "without having polled the transfer's completion"
                                                     : "that has not completed"),
          .details = {"the transfer is " + ledger_.describe(message)},
          .remedy =
              "the NIC reads a source buffer some time after the doorbell, and again if it retransmits. "
              "Wait for the completion, or flush the QP, before reusing the buffer"};
    });
  }
  for (const Span& span : part.page.written.overlapping(part.bytes)) {
    if (!span.message || is_ordered_before_store(*span.message)) continue;
    report_late_write(site, *span.message, arrived_before_launch(process, *span.message),
                      "overwrites memory that a NIC also writes, without having waited for the NIC's write, "
                      "which could arrive after this store");
  }
  part.page.sources.erase(part.bytes);
  part.page.written.erase(part.bytes);
}

void DataRules::report_early_read(const TrackedProcess& process, const Site& site, const Message& message,
                                  bool is_warning, const char* timing) {
  // If the reader has seen a later signal from the same sender and still does not know of the message, that
  // signal either used relaxed ordering or came on another QP.
  const bool saw_later_signal = process.clock->tick_of(message.queue->process->agent) >= message.tick;
  Rule broken_rule = rule::kEarlyRead;
  const char* remedy =
      "before reading, wait for the transfer's completion, or for a signal that was posted after it on the "
      "same QP";
  if (saw_later_signal && message.queue->has_sent_relaxed_signal) {
    remedy =
        "the reader did see a signal, but the signal's key has relaxed ordering, so it can overtake the "
        "data. Register the signal's memory without relaxed ordering";
  } else if (saw_later_signal) {
    broken_rule = rule::kCrossQpSignal;
    remedy =
        "the reader did see a signal, but on another QP, and there is no ordering between QPs. Send the "
        "signal on the data's QP, or flush that QP before signaling";
  }
  ledger_.report(warning_if(broken_rule, is_warning), site, message.site, [&] {
    return FindingText{
        .action = fmt::format(
            "reads a transfer's data without having seen a signal or completion for it ({})", timing),
        .details = {"the transfer is " + ledger_.describe(message)},
        .remedy = remedy};
  });
}

void DataRules::report_late_write(const Site& site, const Message& message, bool is_warning,
                                  const char* action) {
  ledger_.report(warning_if(rule::kLateWrite, is_warning), site, message.site, [&] {
    return FindingText{.action = action,
                       .details = {"the NIC's write is " + ledger_.describe(message)},
                       .remedy =
                           "before reusing a buffer, its owner must wait for the last write to it, and "
                           "then tell the senders that the buffer is free"};
  });
}

}  // namespace verbatim::check
