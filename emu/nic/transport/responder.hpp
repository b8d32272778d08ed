// The responder of a queue pair: checks each request, executes it, and on RC answers in order.
#pragma once

#include <cstdint>
#include <memory>

#include "emu/fabric/packet/packet.hpp"
#include "emu/memory/address_space.hpp"
#include "emu/nic/memory/dma.hpp"
#include "emu/nic/transport/early_packets.hpp"
#include "emu/sim/fifo.hpp"
#include "emu/sim/units.hpp"

namespace verbatim::nic {

class QueuePair;

class Responder final : memory::Watcher {
 public:
  explicit Responder(QueuePair& qp) : qp_(qp) {}

  void start();
  void receive(const fabric::Packet& request);
  // The next read or atomic response, or an ACK that waited behind one.
  fabric::Packet* next_packet() { return responses_.empty() ? nullptr : next_response(); }
  void flush();
  void gap_timer_fired();

 private:
  // An AETH syndrome: how a request ended.
  using Outcome = std::uint8_t;

  struct Response {
    fabric::Opcode opcode;  // kReadRequest stands for all the responses to one
    Outcome outcome;
    fabric::Psn psn;
    std::uint32_t sent;  // bytes of a read
    Segment source;
    std::uint64_t original;
    Time not_before;
    std::uint32_t pd = 0;
  };
  struct AtomicResult {
    fabric::Psn psn;
    std::uint64_t original;
  };

  // In responder_reordering.cpp.
  [[gnu::noinline]] void keep_early(const fabric::Packet& request, std::uint64_t place);
  bool place_early(const fabric::Packet& request);
  [[gnu::noinline]] void take_early();
  void ask_again(std::uint64_t first, std::uint64_t end);
  void start_gap_timer();

  std::uint32_t psns_of(const fabric::Packet& request) const;
  void take_turn(const fabric::Packet& request);
  [[gnu::noinline]] void receive_unreliably(const fabric::Packet& request);
  Dma dma() const;
  Outcome admit(const fabric::Packet& request);
  Outcome execute(const fabric::Packet& request);
  void tell_observer(const fabric::Packet& request, const ScatterList* receive) const;
  [[gnu::noinline]] Outcome execute_send(const fabric::Packet& request);
  Outcome execute_write(const fabric::Packet& request);
  [[gnu::noinline]] Outcome execute_read(const fabric::Packet& request);
  [[gnu::noinline]] Outcome execute_atomic(const fabric::Packet& request);
  [[gnu::noinline]] void repeat(const fabric::Packet& duplicate);
  [[gnu::noinline]] void refuse(fabric::Psn psn, Outcome outcome);

  // Takes the next receive, unless one is held already. False if none is posted.
  [[gnu::noinline]] bool hold_receive();
  Outcome not_ready() const;
  [[gnu::noinline]] void complete_receive(CqeOpcode opcode, const fabric::Packet& last);
  [[gnu::noinline]] void fail_receive(Syndrome syndrome);

  void acknowledge(fabric::Psn psn, Outcome outcome);
  [[gnu::noinline]] void respond(const Response& response);
  void respond_to_atomic(const AtomicResult& result);
  [[gnu::noinline]] fabric::Packet* next_response();
  fabric::Packet* next_read_response(Response& response);
  void changed() override { flush(); }

  QueuePair& qp_;
  fabric::Psn expected_;
  std::uint64_t executed_ = 0;  // PSNs since the QP started
  std::unique_ptr<EarlyPackets> early_;
  std::uint32_t msn_ = 0;
  std::uint32_t pd_ = 0;  // on XRC these two follow each request
  std::uint32_t srq_ = 0;
  bool nak_sent_ = false;  // since the last request in sequence

  // The send or write in progress.
  bool in_message_ = false;
  fabric::Operation operation_ = fabric::Operation::kSend;
  std::uint64_t received_ = 0;
  Segment target_{};
  ReceiveWqe receive_;
  bool holds_receive_ = false;
  bool receive_failed_ = false;

  WqeIndex posted_;  // as last read from the doorbell record
  WqeIndex consumed_;
  std::uint32_t unanswered_ = 0;  // reads and atomics among `responses_`
  sim::Fifo<Response> responses_;
  sim::Fifo<AtomicResult> atomic_results_;  // so that a duplicate is answered, not executed again
};

}  // namespace verbatim::nic
