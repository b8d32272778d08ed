// A queue pair: its state, its path, and what its requester and responder share.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "emu/nic/commands.hpp"
#include "emu/nic/congestion/congestion_control.hpp"
#include "emu/nic/memory/dma.hpp"
#include "emu/nic/transport/requester.hpp"
#include "emu/nic/transport/responder.hpp"

namespace verbatim::nic {

class Nic;

class QueuePair {
 public:
  enum class Event : std::uint8_t { kDoorbell, kFetch, kWake, kAckTimer, kRequestGap, kResponseGap };

  // `generation` counts resets: events and CQEs of an earlier one are void.
  QueuePair(Nic& nic, std::uint32_t number, const QpSpec& spec, std::uint8_t generation);

  Nic& nic() const { return nic_; }
  std::uint32_t number() const { return number_; }
  std::uint8_t generation() const { return generation_; }
  QpState state() const { return state_; }
  const QpSpec& spec() const { return spec_; }
  const QpAttributes& attributes() const { return attributes_; }
  const fabric::Route& route() const { return route_; }
  // Basic blocks that the doorbell record counts, but that no doorbell has announced.
  std::uint32_t unannounced_blocks() const;
  // The NIC needs no WQE before this one any more.
  WqeIndex oldest_unfinished() const { return requester_.oldest_unfinished(); }
  bool has_work_in_flight() const { return doorbells_under_way_ > 0 || requester_.busy(); }

  void modify(QpState next, const QpAttributes& attributes);
  // Makes it the responder of the DC connection that `request` belongs to.
  void answer(const QueuePair& target, const fabric::Packet& request);
  // Its packets go nowhere once the entry has left the table.
  void check_source_gid();
  // Those that the doorbell record has gained since the last call.
  std::uint32_t count_new_wqes();
  void ring(Time delay = {});
  // The last doorbell came with its WQE.
  void note_blueflame() { blueflame_ = true; }
  void fire(Event event, std::uint16_t value);
  void receive(const fabric::Packet& packet);
  // Ask the cache for what `receive` will need of the QP itself, and then for what that points to.
  void prefetch(bool for_response) const;
  void prefetch_beyond(bool for_response) const;
  fabric::Packet* next_packet();
  // It may have something to send.
  void wake() {
    if (!queued_) join_transmitter();
  }
  // Moves to the error state, and flushes both queues.
  void fail();
  [[gnu::noinline]] void raise(AsyncEvent event) const;
  bool is_reliable() const { return service_ != fabric::Service::kUc && !is_datagram(); }
  bool is_datagram() const { return service_ == fabric::Service::kUd; }
  // Each WQE names its destination.
  bool is_connectionless() const { return is_datagram() || service_ == fabric::Service::kDc; }

 private:
  friend class Requester;
  friend class Responder;
  friend class Transmitter;

  const Dma& dma() const { return dma_; }
  std::uint32_t packets_for(std::uint32_t bytes) const {
    return bytes == 0 ? 1 : (bytes - 1) / attributes_.mtu + 1;
  }
  // Until the first packet of so many bytes has been read.
  Time read_latency(const Mapping& mapping, std::uint32_t bytes) const;
  fabric::Packet* make_packet(fabric::Opcode opcode, fabric::Psn psn, std::uint32_t payload_bytes);
  // Whether the rate limit and `not_before` let a packet leave now. If not, the QP wakes when they may.
  bool may_send(Time not_before);
  [[gnu::noinline]] void join_transmitter();
  void send_now(fabric::Packet* packet);
  void complete(Completion completion);
  [[gnu::noinline]] void schedule(Time time, Event event, std::uint16_t value = 0);

  // Points the QP at its next destination. False if it must first queue for another port or priority.
  bool steer(const Path& path, std::uint32_t remote_qp);
  // UC and UD go on receiving.
  void fail_send_queue();
  [[gnu::noinline]] void notify_congestion(const CongestionControl& control);
  void take_doorbell();
  // What a hostile schedule adds to a fetch.
  Time stall() const;

  Nic& nic_;
  std::uint32_t number_;
  std::uint8_t generation_;
  QpState state_ = QpState::kReset;
  bool queued_ = false;  // at the transmitter
  bool blueflame_ = false;
  bool established_ = false;
  bool requester_first_ = false;
  bool keeps_early_packets_ = false;
  fabric::Service service_;  // as in `spec_`, which packets need not touch
  fabric::Route route_;
  fabric::Itinerary itinerary_;  // void whenever `route_` changes
  WqeIndex announced_;
  WqeIndex counted_;
  std::uint32_t doorbells_under_way_ = 0;
  std::unique_ptr<RateLimiter> limiter_;
  Time wake_at_ = kNever;
  Time next_cnp_at_{};
  QpAttributes attributes_;
  Dma dma_;
  Requester requester_{*this};
  Responder responder_{*this};
  QpSpec spec_;
};

}  // namespace verbatim::nic
