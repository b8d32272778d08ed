// The requester of a queue pair: turns WQEs into packets, and responses into completions. On RC it recovers
// from loss by go-back-N or selective repeat, reading the WQE and its payload again as hardware does.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "emu/fabric/packet/packet.hpp"
#include "emu/nic/queues/wqe.hpp"
#include "emu/nic/transport/early_packets.hpp"
#include "emu/sim/fifo.hpp"
#include "emu/sim/prefetch.hpp"
#include "emu/sim/units.hpp"

namespace verbatim::nic {

class QueuePair;

class Requester {
 public:
  explicit Requester(QueuePair& qp) : qp_(qp) {}

  void start();
  // The doorbell record says that WQEs up to `producer` are ready.
  void post(WqeIndex producer);
  bool busy() const { return !messages_.empty() || unfetched_ != producer_; }
  WqeIndex oldest_unfinished() const { return messages_.empty() ? unfetched_ : messages_[0].index; }
  // Null when nothing can be sent now; the requester then wakes its QP when that changes.
  fabric::Packet* next_packet();
  void receive(const fabric::Packet& response);
  void prefetch_oldest() const {
    if (!messages_.empty()) sim::fetch_ahead(&messages_[0]);
  }
  void timer_fired();
  void gap_timer_fired();
  void flush();
  const fabric::ServiceHeader& header() const { return header_; }

 private:
  // A count of request PSNs since the QP started, which does not wrap.
  using Sequence = std::uint64_t;

  // A WQE that has been fetched and not yet completed.
  struct Message {
    Sequence first;
    std::uint32_t packets;
    std::uint32_t length;
    WqeIndex index;
    WqeOpcode opcode;
    Syndrome error;  // a local one, reported once all earlier messages have completed
    bool signaled;
    bool fenced;
    bool waiting;  // a WAIT whose CQE has not come, or a UMR not yet done

    Sequence end() const { return first + packets; }
  };

  [[gnu::noinline]] bool fetch_next();
  bool load(const Message& message);
  [[gnu::noinline]] bool reload(const Message& message);
  Time check_sources();
  [[gnu::noinline]] bool pass_wait(Message& message);
  [[gnu::noinline]] bool pass_binding(Message& message);
  [[gnu::noinline]] bool aim(const Message& message);
  bool held_back(const Message& message) const;
  fabric::Packet* build(Message& message, Sequence sequence);
  void note_sent(fabric::Packet& packet, const Message& message);

  // In requester_reordering.cpp.
  [[gnu::noinline]] void keep_early(const fabric::Packet& response, Sequence sequence);
  [[gnu::noinline]] void take_early();
  void start_gap_timer();
  [[gnu::noinline]] fabric::Packet* repeat_next();

  // False if it has come before its turn.
  bool take(const fabric::Packet& response, Sequence sequence);
  bool acknowledge(Sequence next);
  void retire();
  [[gnu::noinline]] void receive_nak(std::uint8_t syndrome);
  [[gnu::noinline]] void receive_data(Sequence sequence, const fabric::Packet& response);
  [[gnu::noinline]] void response_missed();
  void retry();
  void rewind();
  void restart_timer();
  [[gnu::noinline]] void complete(const Message& message, Syndrome syndrome);
  [[gnu::noinline]] void fail(Syndrome syndrome);

  QueuePair& qp_;
  sim::Fifo<Message> messages_;
  std::size_t cursor_ = 0;  // the message that `next_` lies in
  sim::Fifo<std::pair<Sequence, Sequence>> to_repeat_;
  std::unique_ptr<EarlyPackets> early_;  // by twice their sequence, and one more for an ACK or NAK
  std::unique_ptr<SendWqe> wqe_;         // from the first fetch on: half of all QPs only respond
  fabric::ServiceHeader header_;
  bool wqe_valid_ = false;
  bool starved_ = true;   // the send queue ran dry, so the next WQE's payload was not read ahead
  bool rewound_ = false;  // since the last progress
  WqeIndex producer_;
  WqeIndex unfetched_;

  // unacknowledged_ <= next_ <= highest_ <= unassigned_
  Sequence unacknowledged_ = 0;
  Sequence next_ = 0;
  Sequence highest_ = 0;
  Sequence unassigned_ = 0;
  Sequence awaited_ = 0;  // the end of the last packet that asked for a response
  std::uint32_t since_ack_request_ = 0;
  std::uint32_t reads_ = 0;  // reads and atomics among `messages_`
  std::uint8_t retries_ = 0;
  std::uint8_t rnr_retries_ = 0;

  Time not_before_{};
  Time next_message_at_{};
  Time deadline_ = kNever;
  Time timer_at_ = kNever;
};

}  // namespace verbatim::nic
