// The part of DataRules that updates and compares vector clocks: how a process comes to know of a message. A
// message is a posted send WQE, and a tick is a point in logical time. A "relaxed signal" is a short write or
// an atomic through a key with relaxed ordering. It may overtake earlier writes, so it proves nothing about
// the earlier messages of its QP.
#include "emu/check/rules/data_rules.hpp"

namespace verbatim::check {
namespace {

// Bounds the memory that TrackedQp::first_known takes. The value is arbitrary.
constexpr std::size_t kMaxFirstKnownEntries = 64;

// Records that a signal or a CQE has told the process of the QP's messages up to `message_tick`. This matters
// only for a process that also polls flags inside the QP's payloads, which proves less.
void mark_signaled(const TrackedProcess& process, TrackedQp& queue, Tick message_tick) {
  if (queue.payload_poller == &process)
    queue.poller_signaled_tick = std::max(queue.poller_signaled_tick, message_tick);
}

}  // namespace

bool DataRules::happens_before(const Message& message, const VectorClock& clock) {
  return clock.tick_of(message.queue->agent) >= message.tick || is_known_through_hosts(clock, message);
}

// Whether any process knew of the message before the clock's last host action, and so may have passed that on
// through host code, which the checker cannot see.
bool DataRules::is_known_through_hosts(const VectorClock& clock, const Message& message) {
  const auto& history = message.queue->first_known;
  const auto entry =
      std::ranges::lower_bound(history, message.tick, {}, &TrackedQp::FirstKnown::message_tick);
  return entry != history.end() && entry->known_since <= clock.host_tick;
}

// Adds to the clock all that follows from the arrival of the message.
void DataRules::join_message(VectorClock& clock, const Message& message) {
  clock.join(*message.poster_clock);
  clock.join(*message.queue->dependency_clock);
  clock.advance(message.queue->process->agent, message.tick);
  if (!message.is_relaxed_signal) clock.advance(message.queue->agent, message.tick);
}

// Records that from now on some process knows of the QP's messages up to `message_tick`.
void DataRules::mark_known(TrackedQp& queue, Tick message_tick) {
  auto& history = queue.first_known;
  if (!history.empty() && history.back().message_tick >= message_tick) return;
  history.push_back({.message_tick = message_tick, .known_since = ledger_.current_tick()});
  if (history.size() <= kMaxFirstKnownEntries) return;
  // Merging the two oldest entries only makes messages seem known sooner, so it causes no false finding.
  history[1].known_since = history[0].known_since;
  history.pop_front();
}

void DataRules::mark_known(const VectorClock& clock) {
  clock.for_each([&](Agent agent, Tick tick) {
    if (TrackedQp* queue = ledger_.queue_of(agent)) mark_known(*queue, tick);
  });
}

// The process has read a flag or a CQE, and now knows of everything that its writer knew of.
void DataRules::synchronize_with(TrackedProcess& process, Span& span) {
  if (span.synchronized_reader == process.agent) return;
  span.synchronized_reader = process.agent;
  VectorClock& clock = process.clock.modify();
  clock.join(*span.extra_clock);
  mark_known(*span.extra_clock);
  span.extra_clock->for_each([&](Agent agent, Tick tick) {
    if (TrackedQp* queue = ledger_.queue_of(agent)) mark_signaled(process, *queue, tick);
  });
  if (!span.message) return;
  Message& message = *span.message;
  join_message(clock, message);
  message.was_relaxed_signal_read = message.is_relaxed_signal;
  if (message.is_relaxed_signal) return;
  mark_known(*message.queue, message.tick);
  mark_signaled(process, *message.queue, message.tick);
}

}  // namespace verbatim::check
