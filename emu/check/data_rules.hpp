// The rules of payload: whether kernels' accesses and NICs' transfers are ordered, whatever their timing was.
//
// A process learns of a message by polling what it, or a later one on its QP, has written, or by polling a
// CQE. It then knows all that the message's poster knew.
#pragma once

#include "emu/check/ledger.hpp"

namespace verbatim::check {

// A write of no more than this is taken for a flag.
inline constexpr std::uint32_t kFlagBytes = 8;

class DataRules {
 public:
  explicit DataRules(Ledger& ledger) : ledger_(ledger) {}

  static bool is_known(const Knowledge& knowledge, const Message& message) {
    return message.seen || knows_of(knowledge, message);
  }

  // The NIC's side, in data_transfers.cpp.
  void posted(const std::shared_ptr<Message>& message, const nic::SendWqe& wqe);
  void executing(const nic::QueuePair& qp, const fabric::Packet& request, const nic::ScatterList* receive,
                 std::uint64_t offset);
  void completed(Queue& queue, const nic::Completion& completion);
  // Follows the ledger in forgetting queues.
  void prune();

  // The GPU's side, in data_rules.cpp. The range is the part of the access that lies in the page.
  void accessed(Process& process, const gpu::Access& access, Page& page, unsigned first, unsigned end,
                std::uint32_t done);
  void copied(Process& process, memory::Address address, std::uint64_t size, bool write);
  void host_acted(Process& process) { process.knows.change().hosts = ledger_.step(); }

 private:
  struct Arrival {
    std::shared_ptr<Message> message;
    Process& target;
    const nic::Mapping& place;
    std::span<const std::byte> data;  // if it is a write's
  };

  static bool knows_of(const Knowledge& knowledge, const Message& message);
  static void add_news(Knowledge& knowledge, const Message& message);
  void note_learnt(Queue& queue, Tick tick);
  void note_learnt(const Knowledge& knowledge);
  void learn(Process& process, Spans::Span& span);
  // `end` is the address behind the bytes of the span that the access reads.
  void read(Process& process, const gpu::Access& access, const Site& site, Spans::Span& span,
            memory::Address end);
  // `address` is that of the first byte.
  void check_store(const Process& process, const Site& site, memory::Address address, Page& page,
                   unsigned first, unsigned end);
  void report_early_read(const Process& process, const Site& site, const Message& message, bool lowered,
                         const char* when);
  void report_late_write(const Site& site, const Message& message, bool lowered, const std::string& what);

  // Flags inside payload, and keys with relaxed ordering, in placement.cpp.
  static void note_placement(const nic::QueuePair& qp, const fabric::Packet& request, Process& target,
                             Message& message);
  void poll_payload(Process& process, const gpu::Access& access, const Site& site, Message& message,
                    memory::Address end);
  void read_polled_payload(const Site& site, const Message& message, memory::Address end);
  void report_unsafe_poll(const Site& site, const Message& message, const char* what);
  void check_passing(const Process& process, const Site& site, const Message& signal);

  void arrive(const Arrival& arrival, std::uint32_t size);
  void check_touches(const Arrival& arrival, Page& page, unsigned first, unsigned end);
  void check_order(const Arrival& arrival, const Message& earlier, std::uint64_t offset, unsigned size);
  void answer(Queue& asker, Process& target, const nic::Mapping& place, std::uint32_t size);

  Ledger& ledger_;
  std::unordered_map<std::uint64_t, SharedKnowledge> cqs_;  // what each one's entries tell, by NIC and number
};

}  // namespace verbatim::check
