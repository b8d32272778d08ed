// A queue pair on a NIC. It joins the work queues and the transport to the NIC's doorbells, port, timers and
// CQs, and it holds the QP's state and rate limit. The protocol itself is in transport/.
#pragma once

#include <cstdint>
#include <memory>

#include "emu/nic/congestion/congestion_control.hpp"
#include "emu/nic/qp/qp_context.hpp"

namespace verbatim::nic {

class Nic;

class QueuePair final : public QpContext {
 public:
  enum class Event : std::uint8_t { kDoorbellArrived, kWqesFetched, kWake, kTransportTimer };

  // A reset replaces the object, and `generation` counts resets. Events and CQEs of an earlier one are
  // ignored.
  QueuePair(Nic& nic, std::uint32_t number, const QpSpec& spec, std::uint8_t generation);

  Nic& nic() const { return nic_; }
  std::uint8_t generation() const { return generation_; }
  const Transport& transport() const { return *transport_; }
  bool is_dc_target() const { return is_dc_target_; }
  // A QP in error stays silent, so its peer runs out of retries.
  bool is_receiving() const { return state_ >= QpState::kReadyToReceive && state_ != QpState::kError; }
  // The NIC no longer needs any WQE before this one.
  WqeIndex oldest_unfinished() const { return send_queue_.oldest_unfinished(); }
  bool has_work_in_flight() const { return doorbells_in_flight_ > 0 || send_queue_.has_unfinished_work(); }

  // State changes.

  void modify(QpState next, const QpAttributes& attributes);
  // A DC target answers each initiator through a hidden QP, which software never sees. This makes such a QP
  // the responder of the connection that `request` opens to `target`.
  void accept_dc_connection(const QueuePair& target, const fabric::Packet& request);
  // The port's GID table has changed. If the QP's source GID is gone, its packets go nowhere from now on.
  void check_source_gid();

  // Doorbells.

  void ring_doorbell(Time extra_delay = {});
  // The last doorbell brought its WQE along, by BlueFlame.
  void note_blueflame() { has_blueflame_wqe_ = true; }
  // The basic blocks that the doorbell record counts, but that no doorbell has announced.
  std::uint32_t unannounced_blocks() const;
  // The WQEs that the doorbell record has gained since the last call.
  std::uint32_t count_new_wqes();

  // For the NIC's port and timers.

  void receive(const fabric::Packet& packet) {
    if (is_receiving()) transport_->receive(packet);
  }
  // Returns null if there is nothing to send now. The QP has then left the transmitter's queue.
  fabric::Packet* next_packet();
  bool is_in_transmit_queue() const { return is_in_transmit_queue_; }
  void handle_event(Event event, std::uint16_t value);

  // QpContext describes these.

  fabric::Packet* new_packet() override;
  void send_now(fabric::Packet* packet) override;
  void wake() override;
  bool may_send(Time not_before) override;
  bool is_wake_scheduled() const override { return wake_at_ != kNever; }
  void start_timer(Time time, TimerId timer) override { schedule(time, Event::kTransportTimer, timer); }
  void complete(Completion completion) override;
  void raise_async_event(AsyncEvent event) override;
  void fail() override;
  void fail_send_queue() override;
  void receive_congestion_notification() override;
  bool receive_congestion_mark(const fabric::Packet& packet) override;
  fabric::Route route_for(const Path& path) const override;
  bool set_destination(const Path& path, std::uint32_t remote_qp) override;
  std::uint32_t next_dc_connection() override;
  CompletionQueue* find_cq(std::uint32_t number) override;
  SharedReceiveQueue* find_srq(std::uint32_t number) override;
  Time hostile_fetch_delay() override;
  void report_fetch(const SendWqe& wqe) override;
  void report_retransmission() override;
  void report_execution(const fabric::Packet& request, const ScatterList* receive,
                        std::uint64_t offset) override;

 private:
  void check_attributes(QpState next, const QpAttributes& attributes) const;
  void set_route(const fabric::Route& route);
  void schedule(Time time, Event event, std::uint16_t value = 0);
  void doorbell_arrived();
  void wqes_fetched(WqeIndex producer);
  void flush_send_queue();

  Nic& nic_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<RateLimiter> rate_limiter_;  // from the first congestion notification on
  Time wake_at_ = kNever;
  Time next_notification_at_{};
  fabric::CachedPath cached_path_;
  std::uint32_t doorbells_in_flight_ = 0;  // rung, and their WQEs not yet fetched
  WqeIndex announced_;                     // the doorbell record, as read at the last doorbell
  WqeIndex counted_;                       // the doorbell record, as read by `count_new_wqes`
  std::uint8_t generation_;
  bool is_dc_target_;
  bool is_in_transmit_queue_ = false;
  bool has_blueflame_wqe_ = false;
};

}  // namespace verbatim::nic
