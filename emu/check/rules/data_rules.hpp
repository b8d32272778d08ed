// The rules about payload: early-read, cross-qp-signal, source-changed, late-write and unordered-writes. They
// check that kernels' accesses and NICs' transfers are ordered by happens-before, whatever their timing was.
//
// A message is a posted send WQE (state/tracked.hpp). A process "knows of" a message if it has proof that the
// message has been delivered, and its vector clock records what it knows. A process learns of a message by
// polling a CQE, or by polling memory that the message, or a later one on the same QP, has written. The
// process then also knows of everything that the message's poster knew of.
#pragma once

#include "emu/check/state/ledger.hpp"

namespace verbatim::check {

// An RDMA write of up to this size is treated as a flag or signal, and a longer one as payload.
inline constexpr std::uint32_t kMaxFlagBytes = 8;

class DataRules {
 public:
  explicit DataRules(Ledger& ledger) : ledger_(ledger) {}

  // Whether the clock's owner knows that the message has been delivered.
  static bool is_known(const VectorClock& clock, const Message& message) {
    return message.was_relaxed_signal_read || happens_before(message, clock);
  }

  // Events of the GPU, in data_rules_gpu.cpp.
  void on_kernel_access(TrackedProcess& process, const gpu::Access& access, const PagePart& part);
  void on_copy(TrackedProcess& process, memory::Address address, std::uint64_t size, bool is_write);
  // Host code has affected the GPU, as by a launch or a copy, and may have passed on anything that any
  // process knew of. See VectorClock::host_tick.
  void on_host_action(TrackedProcess& process) { process.clock.modify().host_tick = ledger_.end_tick(); }

  // Events of the NIC, in data_rules_nic.cpp. `on_request` has the parameters of nic::Observer::executing.
  void on_post(const std::shared_ptr<Message>& message, const nic::SendWqe& wqe);
  void on_request(const nic::QueuePair& qp, const fabric::Packet& request, const nic::ScatterList* receive,
                  std::uint64_t offset);
  void on_completion(TrackedQp& queue, const nic::Completion& completion);
  // Removes the QPs that the ledger has erased from the CQs' clocks, and frees the clocks that are then
  // unused.
  void prune_cq_clocks();

 private:
  // The part of a kernel's load that falls into one Span, which is a range of shadow memory with a single
  // writer.
  struct SpanLoad {
    TrackedProcess& process;
    const gpu::Access& access;
    Site site;
    memory::Address end;  // the address after the last byte that is read from the span
  };
  // The part of a message that one packet writes to one contiguous range.
  struct IncomingWrite {
    std::shared_ptr<Message> message;
    TrackedProcess& target;
    const nic::Mapping& destination;
    std::uint32_t size;
    std::span<const std::byte> data{};  // empty unless the message is an RDMA write
  };

  // How processes learn of messages, in data_rules_clocks.cpp.
  static bool happens_before(const Message& message, const VectorClock& clock);
  static bool is_known_through_hosts(const VectorClock& clock, const Message& message);
  static void join_message(VectorClock& clock, const Message& message);
  void mark_known(TrackedQp& queue, Tick message_tick);
  void mark_known(const VectorClock& clock);
  void synchronize_with(TrackedProcess& process, Span& span);

  // Accesses by kernels and copies, in data_rules_gpu.cpp.
  void on_kernel_load(TrackedProcess& process, const gpu::Access& access, const Site& site,
                      const PagePart& part);
  void on_kernel_store(TrackedProcess& process, const gpu::Access& access, const Site& site,
                       const PagePart& part);
  void check_load(const SpanLoad& load, Span& span);
  // `address` is that of the first byte of `part`.
  void check_store(const TrackedProcess& process, const Site& site, memory::Address address,
                   const PagePart& part);
  void report_early_read(const TrackedProcess& process, const Site& site, const Message& message,
                         bool is_warning, const char* timing);
  void report_late_write(const Site& site, const Message& message, bool is_warning, const char* action);

  // Transfers by NICs, in data_rules_nic.cpp.
  void on_send_packet(const nic::QueuePair& qp, const std::shared_ptr<Message>& message,
                      TrackedProcess& target, const nic::ScatterList& receive, std::uint64_t offset,
                      std::uint32_t size);
  void on_rdma_packet(const nic::QueuePair& qp, const std::shared_ptr<Message>& message,
                      TrackedProcess& target, const fabric::Packet& request);
  void record_response(TrackedQp& requester, TrackedProcess& target, const nic::Mapping& source,
                       std::uint32_t size);
  void record_write(const IncomingWrite& write);
  void check_earlier_accesses(const IncomingWrite& write, const PagePart& part);
  // The two messages overlap in `size` bytes, at `offset` from the start of `write`.
  void check_write_order(const IncomingWrite& write, const Message& earlier, std::uint64_t offset,
                         unsigned size);
  void mark_completed(TrackedQp& queue, const Message& message, Tick previous_cqe_tick);

  // Flags inside payload, and keys with relaxed ordering, in data_rules_ordering.cpp.
  static void record_ordering(const nic::QueuePair& qp, const fabric::Packet& request, TrackedProcess& target,
                              Message& message);
  void check_payload_poll(const SpanLoad& load, Message& message);
  void check_load_after_payload_poll(const SpanLoad& load, const Message& message);
  void report_unsafe_poll(const Site& site, const Message& message, const char* action);
  void check_nvshmem_signal(const SpanLoad& load, const Message& signal);

  Ledger& ledger_;
  // What a reader of each CQ's latest entry learns, by nic_object_key.
  std::unordered_map<std::uint64_t, SharedClock> cq_clocks_;
};

}  // namespace verbatim::check
