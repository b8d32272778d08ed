// The part of DataRules that depends on the order in which a write's bytes become visible. It covers flags
// inside payload, as in NCCL's LL and LL128 protocols, and signals through a key with relaxed ordering.
#include <fmt/core.h>

#include <fstream>

#include "emu/check/rules/data_rules.hpp"
#include "emu/gpu/sm/polls.hpp"

namespace verbatim::check {
namespace {

bool has_loaded_nvshmem(const memory::AddressSpace& space) {
  std::ifstream maps(fmt::format("/proc/{}/maps", space.pid()));
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/nvshmem_transport_") != std::string::npos) return true;
  }
  return false;
}

// Infers from the code around a polling load which bytes the kernel expects to arrive no later than the flag.
OrderingUnit ordering_assumed_by(const gpu::Instruction& load) {
  // LL128 has one flag for 128 bytes, and the lanes share its value by a vote.
  if (gpu::is_in_loop_with_vote(load)) return OrderingUnit::kPcieWrite;
  // LL has one flag for every 4 bytes of data, and reads both with one load.
  const bool loads_data_with_flag =
      load.element_count > 1 || !gpu::find_poll_comparison(load).is_value_unmodified;
  return loads_data_with_flag ? OrderingUnit::kLoad : OrderingUnit::kMessage;
}

const char* remedy_for_unsafe_poll(OrderingUnit unit) {
  if (unit == OrderingUnit::kPcieWrite) {
    return "the write's key has relaxed ordering, so its bytes can arrive in any order. Wait for a signal "
           "that is sent after the write, through a key without relaxed ordering";
  }
  if (unit == OrderingUnit::kLoad) {
    return "under spraying or adaptive routing the write's packets can arrive in any order. Wait for a "
           "signal that is sent after the write. NCCL does so if you set NCCL_PROTO=^LL128";
  }
  return "a NIC writes a message from its first byte to its last. Poll the last byte, or a signal that is "
         "sent after the write";
}

}  // namespace

// Records the effect of relaxed ordering on an RDMA write or an atomic that is reaching its target.
void DataRules::record_ordering(const nic::QueuePair& qp, const fabric::Packet& request,
                                TrackedProcess& target, Message& message) {
  TrackedQp& queue = *message.queue;
  const fabric::OpcodeTraits& kind = traits(request.rdma().opcode);
  const bool has_relaxed_key = qp.nic().keys().find(request.rdma().remote.rkey)->relaxed_ordering;
  if (has_relaxed_key) message.ordering_unit = std::max(message.ordering_unit, OrderingUnit::kPcieWrite);
  if (has_relaxed_key && !kind.has_immediate && message.length <= kMaxFlagBytes) {
    if (!target.uses_nvshmem.has_value()) target.uses_nvshmem = has_loaded_nvshmem(*target.space);
    if (*target.uses_nvshmem) {
      // NVSHMEM registers its heap with relaxed ordering by default. Its users cannot fix that in their code,
      // so its signals count as ordered, and check_nvshmem_signal gives one warning that names the setting.
      message.overtakable_write_tick = queue.last_write_tick;
    } else {
      message.is_relaxed_signal = true;
      queue.has_sent_relaxed_signal = true;
    }
  }
  if (kind.operation == fabric::Operation::kWrite) queue.last_write_tick = message.tick;
}

// Warns if the signal went through a relaxed-ordering key of NVSHMEM, and could have overtaken a write that
// the reader does not know of yet.
void DataRules::check_nvshmem_signal(const SpanLoad& load, const Message& signal) {
  if (signal.overtakable_write_tick <= load.process.clock->tick_of(signal.queue->agent)) return;
  // Every report names the host code as its site, so that all of them count as one finding.
  ledger_.report(always_warning(rule::kEarlyRead), Site{.rank = load.site.rank}, [&] {
    return FindingText{
        .action =
            "lets NVSHMEM register memory with relaxed ordering, so a signal can overtake the data that "
            "was sent before it",
        .details = {fmt::format("the first such signal was read by {}, and is {}",
                                ledger_.sites.describe(load.site), ledger_.describe(signal))},
        .remedy =
            "relaxed ordering is NVSHMEM's default. Set NVSHMEM_IB_ENABLE_RELAXED_ORDERING=0 to turn it off"};
  });
}

// A strong load (one that is volatile, atomic or has a memory order) reads the payload of a message that the
// process knows of in no other way.
void DataRules::check_payload_poll(const SpanLoad& load, Message& message) {
  const bool is_first_poll = message.polled_end == 0;
  if (is_first_poll) {
    // A greater OrderingUnit promises less, so this asks whether the kernel assumes more than the write
    // gives.
    if (message.ordering_unit != OrderingUnit::kMessage &&
        message.ordering_unit > ordering_assumed_by(*load.access.instruction)) {
      report_unsafe_poll(
          load.site, message,
          "polls a byte of a payload, but that byte can arrive before the payload's other bytes");
    }
    join_message(load.process.clock.modify(), message);
    message.queue->payload_poller = &load.process;
  }
  message.polled_end = std::max(message.polled_end, load.end);
}

// A plain load is safe only if the message arrives in order, and a later byte of it has been polled.
void DataRules::check_load_after_payload_poll(const SpanLoad& load, const Message& message) {
  if (message.ordering_unit == OrderingUnit::kMessage && load.end <= message.polled_end) return;
  report_unsafe_poll(load.site, message,
                     "reads bytes of a payload that can arrive later than the bytes that were polled");
}

void DataRules::report_unsafe_poll(const Site& site, const Message& message, const char* action) {
  ledger_.report(always_warning(rule::kEarlyRead), site, message.site, [&] {
    return FindingText{.action = action,
                       .details = {"the payload comes from " + ledger_.describe(message)},
                       .remedy = remedy_for_unsafe_poll(message.ordering_unit)};
  });
}

}  // namespace verbatim::check
