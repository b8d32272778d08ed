// Priority flow control (PFC, IEEE 802.1Qbb), which makes Ethernet lossless. A port whose buffer fills sends
// a pause frame. The pause lasts for a number of quanta, unless a later frame renews it or lifts it.
#pragma once

#include <cstdint>

#include "emu/fabric/link/port.hpp"

namespace verbatim::fabric {

class Pfc final : public FlowControl {
 public:
  explicit Pfc(Port& port) : port_(port) {}

  void set_pausing(unsigned priorities, bool pause) override;
  void send_control_frame() override;
  void link_went_down() override;
  void link_came_up() override;
  void link_rate_changed() override;

 private:
  Node& node() const { return port_.node(); }
  Time pause_duration() const;
  void request_frame(unsigned changed_priorities);

  // Events of the end that sends pause frames.
  void renewal_timer_expired(std::uint64_t unused);
  // Events of the end that obeys them.
  void receive_frame(std::uint64_t paused_priorities);
  void renewal_was_lost(std::uint64_t unused);
  void pause_timer_expired(std::uint64_t unused);
  // An event that only keeps the run going until its time.
  void keep_running(std::uint64_t /*unused*/) {}

  Port& port_;
  std::uint8_t pausing_ = 0;        // the priorities that this end wants paused
  std::uint8_t in_last_frame_ = 0;  // the priorities that its last frame paused
  // Each of these deadlines has at most one event. If the deadline has moved, the event schedules itself
  // again.
  Time renew_at_ = kNever;
  Time paused_until_ = kNever;
  sim::Callback<Pfc, &Pfc::renewal_timer_expired> renewal_timer_expired_{*this};
  sim::Callback<Pfc, &Pfc::receive_frame> receive_frame_{*this};
  sim::Callback<Pfc, &Pfc::renewal_was_lost> renewal_was_lost_{*this};
  sim::Callback<Pfc, &Pfc::pause_timer_expired> pause_timer_expired_{*this};
  sim::Callback<Pfc, &Pfc::keep_running> keep_running_{*this};
};

}  // namespace verbatim::fabric
