// The requester of RC, XRC and DC. It sends the requests of the send queue, and completes them as responses
// arrive. It recovers from loss by go-back-N or by selective repeat, and reads the WQE and its payload again
// to do so. Section numbers refer to volume 1 of the InfiniBand Architecture Specification.
//
// Its state is a window of sequence numbers:
//
//     acknowledged | sent, not acknowledged | to be sent again | never sent | not fetched
//                  ^ oldest_unacked_        ^ next_to_send_    ^ sent_end_  ^ segmenter_.end()
#pragma once

#include <cstdint>
#include <memory>

#include "emu/nic/transport/ib/early_packets.hpp"
#include "emu/nic/transport/ib/segmenter.hpp"
#include "emu/sim/fifo.hpp"

namespace verbatim::nic {

class ReliableRequester {
 public:
  // `addressing` may be null.
  ReliableRequester(QpContext& qp, Addressing* addressing) : qp_(qp), segmenter_(qp, addressing) {}

  // Transport describes these.
  void start() { reset_retry_counters(); }
  fabric::Packet* next_packet();
  void receive(const fabric::Packet& response);
  void flush();

  void ack_timer_expired();
  // The gap timer tells a lost response from a late one, on a fabric that reorders packets.
  void gap_timer_expired();

 private:
  enum class State : std::uint8_t {
    kProgressing,
    // It has restarted from the oldest unacknowledged packet, and nothing has been acknowledged since.
    kGoingBack,
  };
  struct SequenceRange {
    Sequence first;
    Sequence end;
  };
  // Only on a fabric that reorders packets.
  struct Reordering {
    explicit Reordering(fabric::PacketPool& pool) : responses(pool) {}
    EarlyPackets responses;
    bool is_timer_running = false;
    Sequence newest_at_timer_start = 0;
  };

  // Sending.
  bool fetch_message();
  bool must_wait(const Message& message) const;
  void record_sent(fabric::Packet& packet, const Message& message);

  // Receiving responses.
  bool process_response(const fabric::Packet& response, Sequence sequence);
  bool acknowledge_before(Sequence end);
  void handle_progress();
  void receive_data(const fabric::Packet& response, Sequence sequence);
  void receive_nak(aeth::Syndrome syndrome);
  void receive_rnr_nak(aeth::Syndrome syndrome);
  void handle_implied_nak();

  // Recovery and errors.
  void restart_ack_timer();
  void reset_retry_counters();
  void retry();
  void go_back();
  void fail_oldest(Syndrome syndrome);

  // In reliable_requester_reordering.cpp.
  fabric::Packet* next_selective_repeat();
  Message& message_containing(Sequence sequence);
  void hold_early_response(const fabric::Packet& response, Sequence sequence);
  void process_early_responses();
  void start_gap_timer();

  QpContext& qp_;
  Segmenter segmenter_;
  sim::Fifo<Message> messages_;      // fetched, and not completed
  std::uint32_t next_message_ = 0;   // the index in `messages_` of the one that `next_to_send_` lies in
  std::uint32_t pending_reads_ = 0;  // reads and atomics among `messages_`

  Sequence oldest_unacked_ = 0;
  Sequence next_to_send_ = 0;
  Sequence sent_end_ = 0;
  Sequence ack_requested_up_to_ = 0;  // the end of the last packet that asked for a response
  std::uint32_t packets_since_ack_request_ = 0;
  State state_ = State::kProgressing;
  std::uint8_t retries_left_ = 0;
  std::uint8_t rnr_retries_left_ = 0;

  Time ack_deadline_ = kNever;  // when the ACK timeout expires; kNever if no response is awaited
  Time ack_timer_at_ = kNever;  // when the pending timer fires, which may be before the deadline
  sim::Fifo<SequenceRange> ranges_to_repeat_;  // from selective NAKs
  std::unique_ptr<Reordering> reordering_;
};

}  // namespace verbatim::nic
