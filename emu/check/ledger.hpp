// What the checker's rules share: the processes, queues and messages that it has seen, and its findings.
#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "emu/check/fences.hpp"
#include "emu/check/shadow.hpp"
#include "emu/nic/nic.hpp"

namespace verbatim::check {

struct Process {
  Agent agent;
  std::uint32_t rank;
  const memory::AddressSpace* space;  // null when it has gone
  SharedKnowledge knows{};            // what any of its threads has learnt counts for all
  Tick launched = 0;                  // its last kernel
  std::uint32_t kernels = 0;          // that are running
  Fences fences{};
  std::vector<Queue*> queues{};        // that have not been destroyed
  std::optional<bool> uses_nvshmem{};  // found out when it first matters
};

// The largest part of a write that becomes visible in order.
enum class Placement : std::uint8_t {
  kMessage,
  kLine,  // of 128 bytes, which is one PCIe write: its key has relaxed ordering
  kLoad,  // of 16 bytes at most: its packets may take different paths
};

// A WQE, from the moment that a doorbell record or a doorbell covers it.
struct Message {
  Queue* queue;
  Tick tick;
  Time time;
  Site site;
  SharedKnowledge knowledge;  // its poster's
  nic::WqeIndex index;
  nic::WqeOpcode opcode;
  bool signaled;
  std::uint32_t length;
  std::uint32_t rkey;
  memory::Address remote_address;
  nic::Segment local;               // the first
  std::shared_ptr<const void> pin;  // its queue's

  Tick landed = 0;  // at the responder; for a read or an atomic, also here
  bool completed = false;
  bool relaxed = false;  // it may have passed earlier ones on the way to memory
  bool seen = false;     // by a process that learnt nothing of those
  Tick may_pass = 0;     // the earlier write that it may have passed, by NVSHMEM's choice of key
  Placement placement = Placement::kMessage;
  memory::Address polled_end = 0;  // how far its reader has polled it, before it knew of it in another way
};

// A store to a WQE or a record.
struct Store {
  std::shared_ptr<const Batch> batch;
  Site site;
};

struct Queue {
  struct Slot {
    std::shared_ptr<Message> message;  // the last that was announced in it
    std::optional<Site> writer;        // of a newer one
    std::vector<Store> stores;
  };
  // A doorbell that no published record has backed yet.
  struct Ring {
    nic::WqeIndex end;
    Site site;
    Time time;
  };
  struct Unpublished {
    nic::WqeIndex index;
    Store store;
    Site record;
  };
  struct Failure {
    Time time;
    nic::Completion completion;
    std::shared_ptr<Message> message;
  };

  Agent agent;
  Process* process;
  const nic::QueuePair* qp;  // null when it has been destroyed or reset
  std::uint32_t number;
  // Each of its messages holds a copy, which keeps the queue in the ledger.
  std::shared_ptr<const void> pin = std::make_shared<char>();
  Time ended_at{};
  std::optional<std::uint32_t> peer_rank{};

  Location ring = 0;
  Location record = 0;  // its send word
  std::vector<Slot> slots{};
  nic::WqeIndex announced{};
  nic::WqeIndex published_record{};
  Store record_store{};
  std::optional<Ring> unbacked{};
  std::optional<Unpublished> unpublished{};
  SharedKnowledge host_knowledge{};  // at the last doorbell that no kernel rang
  std::shared_ptr<Message> last{};
  std::optional<Failure> failure{};
  std::string abandoned{};  // describes its last WQE, if that had not arrived when the queue was destroyed
  std::optional<fabric::HostId> checked_route{};
  bool ends_checked = false;
  bool has_relaxed = false;         // among its signals
  Tick last_write = 0;              // that has reached its responder
  const Process* poller = nullptr;  // of its payload
  Tick signaled = 0;                // the last message that the poller knows of in another way

  SharedKnowledge answers{};   // what its responders knew as they answered
  SharedKnowledge awaited{};   // what its WAITs and sends have waited for
  SharedKnowledge received{};  // what its receive CQEs tell
  std::vector<std::uint32_t> awaited_cqs{};
  std::deque<std::pair<Tick, Tick>> learnt{};  // up to which message, and when somebody first knew

  Slot& slot(nic::WqeIndex index) {
    slots.resize(qp->spec().send_blocks);
    return slots[index.value() & (slots.size() - 1)];
  }
  // Null once its slot has been used again.
  std::shared_ptr<Message> message(nic::WqeIndex index) const;
};

class Ledger {
 public:
  Ledger(const sim::Scheduler& scheduler, std::uint32_t count, bool guests)
      : nics(count), has_guests(guests), scheduler_(scheduler) {}

  Time now() const { return scheduler_.now(); }
  Tick tick() const { return tick_; }
  // What has happened so far is at or before the result, and all that follows is after it.
  Tick step() { return tick_++; }

  Process& add_process(const memory::AddressSpace& space);
  Process* find(const memory::AddressSpace& space);
  void close(const memory::AddressSpace& space);
  Queue& add_queue(Process& process, const nic::QueuePair& qp);
  // Drops what the queue held. The rest of it stays for a while, to explain a peer's error.
  void retire(Queue& queue);
  // Now and then, forgets the destroyed queues that nothing refers to any more. Returns whether it has.
  bool forget_retired();
  // Takes the forgotten queues out of it.
  void prune(SharedKnowledge& knowledge) const;
  // The latest of that number, even if it has been destroyed lately.
  Queue* find(fabric::HostId nic, std::uint32_t qp) const;
  Queue* find(const nic::QueuePair& qp) const { return find(qp.nic().id(), qp.number()); }
  Queue* peer_of(const nic::QueuePair& qp) const;
  std::list<Queue>& queues() { return queues_; }
  // Null if the agent is of the other kind, or has been forgotten.
  Queue* queue_of(Agent agent) const { return agents_[agent].second; }
  Process* process_of(Agent agent) const { return agents_[agent].first; }

  static Location locate(const Process& process, const memory::Region* region, memory::Address address);
  static Location locate(const Process& process, memory::Address address) {
    return locate(process, process.space->find(address, 1), address);
  }
  // As the shadow's, for a range that may run through several regions.
  template <class Visit>
  void for_each_page(const Process& process, memory::Address address, std::uint64_t size, bool create,
                     Visit visit) {
    for (std::uint64_t before = 0, piece = 0; before < size; before += piece) {
      piece = process.space->first_piece(address + before, size - before);
      shadow.for_each_page(locate(process, address + before), piece, create,
                           [&](Page& page, unsigned first, unsigned end, std::uint64_t done) {
                             visit(page, first, end, before + done);
                           });
    }
  }

  // `finding()` is called only for the first at this pair of lines; the others are counted.
  template <class Make>
  void report(const Rule& rule, const Site& site, const Site& other, Make finding) {
    if (!fold(rule, site, other)) add(rule, site, finding());
  }
  const std::vector<Finding>& findings() const { return findings_; }
  // As in "WQE 5 of QP 0x4281 (a write of ...), posted by ...".
  std::string describe(const Message& message) const;

  const std::uint32_t nics;
  const bool has_guests;  // whose QPs are not seen
  Sites sites;
  Shadow shadow;

 private:
  bool fold(const Rule& rule, const Site& site, const Site& other);
  // The first line is the message, and the others are related.
  void add(const Rule& rule, const Site& site, std::vector<std::string> lines);

  const sim::Scheduler& scheduler_;
  Tick tick_ = 1;
  std::vector<std::pair<Process*, Queue*>> agents_{1};
  std::deque<Process> processes_;
  std::list<Queue> queues_;
  std::vector<const Queue*> newly_retired_;
  std::unordered_map<const memory::AddressSpace*, Process*> by_space_;
  Process* last_process_ = nullptr;
  std::unordered_map<std::uint64_t, Queue*> by_number_;
  std::vector<Finding> findings_;
  std::map<std::tuple<std::uint32_t, std::uint32_t, Severity, std::string_view>, std::size_t> folded_;
};

using Lines = std::vector<std::string>;

}  // namespace verbatim::check
