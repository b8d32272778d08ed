// The responder of RC, XRC and DC. It executes each request once and in order, and answers in the same order.
// Section numbers refer to volume 1 of the InfiniBand Architecture Specification.
//
// A request's PSN decides what happens to it (section 9.7.4.1.2):
//
// - An earlier PSN than expected marks a duplicate. It is answered again, but only a read is executed again.
// - A request with the expected PSN is checked, executed and answered.
// - A later PSN means that packets were lost, and one NAK asks for them. With a fabric that reorders packets,
//   or with selective repeat, the request is held until its turn instead.
#pragma once

#include <cstdint>
#include <memory>

#include "emu/nic/transport/ib/early_packets.hpp"
#include "emu/nic/transport/ib/message_receiver.hpp"
#include "emu/nic/transport/ib/segmenter.hpp"
#include "emu/sim/fifo.hpp"

namespace verbatim::nic {

class ReliableResponder {
 public:
  // `addressing` may be null.
  ReliableResponder(QpContext& qp, Addressing* addressing) : qp_(qp), receiver_(qp, addressing) {}

  void start();
  void receive(const fabric::Packet& request);
  // The next response to a read or an atomic, or an ACK that has waited behind one. Other ACKs are sent at
  // once.
  fabric::Packet* next_packet() { return responses_.empty() ? nullptr : next_queued_response(); }
  // The gap timer tells a lost request from a late one, while later requests are held.
  void gap_timer_expired();

 private:
  enum class State : std::uint8_t {
    kInSequence,
    kNakSent,  // it sends no further NAK until the requester has gone back
  };
  struct Response {
    enum class Type : std::uint8_t { kAcknowledge, kAtomic, kRead };

    Type type;
    aeth::Syndrome syndrome = aeth::kAck;
    fabric::Psn psn;
    std::uint32_t msn = 0;
    Time not_before{};
    std::uint64_t atomic_original = 0;
    // A read may take many packets.
    fabric::RemoteRange read_source{};
    std::uint32_t read_pd = 0;
    std::uint32_t read_bytes_sent = 0;
  };
  struct SavedAtomic {
    fabric::Psn psn;
    std::uint64_t original;
  };
  // Only with a fabric that reorders packets, or with selective repeat.
  struct Reordering {
    explicit Reordering(fabric::PacketPool& pool) : requests(pool) {}
    EarlyPackets requests;
    bool is_timer_running = false;
    unsigned rounds_without_progress = 0;
    Sequence expected_at_timer_start = 0;
    Sequence newest_at_timer_start = 0;
  };

  // Requests.
  void receive_expected(const fabric::Packet& request, bool is_in_memory);
  void receive_duplicate(const fabric::Packet& request);
  void receive_out_of_sequence(const fabric::Packet& request, Sequence sequence);
  std::uint32_t psns_taken_by(const fabric::Packet& request) const;
  aeth::Syndrome execute(const fabric::Packet& request, bool is_in_memory);
  bool can_accept_read_or_atomic(Access access) const;
  aeth::Syndrome execute_read(const fabric::RdmaHeaders& request);
  aeth::Syndrome execute_atomic(const fabric::RdmaHeaders& request);
  void fail(fabric::Psn psn, aeth::Syndrome syndrome);

  // Responses.
  fabric::Packet* make_response(fabric::Opcode opcode, fabric::Psn psn, aeth::Syndrome syndrome,
                                std::uint32_t msn, std::uint32_t payload_bytes = 0);
  void acknowledge(fabric::Psn psn, aeth::Syndrome syndrome);
  void queue_response(const Response& response);
  void queue_atomic_response(const SavedAtomic& atomic);
  void cancel_responses_from(fabric::Psn psn);
  fabric::Packet* next_queued_response();
  fabric::Packet* next_read_response(Response& read);

  // In reliable_responder_reordering.cpp.
  void hold_early_request(const fabric::Packet& request, Sequence sequence);
  void process_early_requests();
  void send_selective_nak(Sequence first, Sequence end);
  void nak_gaps_up_to(Sequence newest);
  void start_gap_timer();

  QpContext& qp_;
  fabric::Psn expected_psn_;
  std::uint32_t msn_ = 0;           // the message sequence number, which counts the completed messages
  Sequence expected_sequence_ = 0;  // `expected_psn_` without wrapping
  State state_ = State::kInSequence;
  bool holds_early_requests_ = false;
  std::uint32_t pending_reads_ = 0;  // reads and atomics among `responses_`
  std::unique_ptr<Reordering> reordering_;
  MessageReceiver receiver_;
  sim::Fifo<Response> responses_;
  sim::Fifo<SavedAtomic> saved_atomics_;
};

}  // namespace verbatim::nic
