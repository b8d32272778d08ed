// One end of a full-duplex link. A port serializes packets, arbitrates between priorities and obeys its flow
// control. It has no queue. Its node offers a priority, and the port asks the node for a packet of that
// priority whenever the link is free.
#pragma once

#include <bit>
#include <cstdint>
#include <memory>

#include "emu/fabric/link/flow_control.hpp"
#include "emu/fabric/link/link_spec.hpp"
#include "emu/fabric/link/node.hpp"

namespace verbatim::fabric {

// A packet's arrival is an event, whose handler is the receiving port: see `fire`.
class alignas(64) Port final : public sim::Handler {
 public:
  // The flow control is PFC, unless `use_credits` is called.
  Port(Node& node, std::uint32_t index);
  static void connect(Port& first, Port& second, const LinkSpec& link);

  const Node& node() const { return node_; }
  Node& node() { return node_; }
  std::uint32_t index() const { return index_; }
  Port& peer() const { return *peer_; }
  const LinkSpec& link() const { return link_; }
  bool is_up() const { return is_up_; }
  // The ports that the route's packets will take after this one, as far as those are fixed.
  CachedPath trace_path(const Route& route) const;

  // Sending.

  // The node has packets of this priority. The port may call `Node::dequeue` before this returns.
  void offer(unsigned priority) {
    offered_ |= priority_bit(priority);
    start_if_ready();
  }
  // The same, except that the first call of `Node::dequeue` is an event of its own.
  void offer_later(unsigned priority);
  void withdraw(unsigned priority) { offered_ &= ~priority_bit(priority); }
  unsigned offered() const { return offered_; }
  // Whether a packet may skip the node's queue, and go straight to `transmit`.
  bool is_idle_for(unsigned priority) const {
    return !is_sending_ && !has_priority(offered_ | blocked_, priority) && free_at_ <= node_.now();
  }
  // Starts to send the packet now, and schedules its arrival at the peer, which is the port at the other end
  // of the link. The link must be free.
  void transmit(Packet* packet) {
    if (!has_fast_path_ || node_.context().packet_observer != nullptr) [[unlikely]] {
      transmit_slow_path(packet);
      return;
    }
    count_sent(*packet);
    free_at_ = node_.now() + Time(std::int64_t{packet->wire_bytes} * byte_picoseconds_);
    node_.schedule_on(*peer_scheduler_, free_at_ + Time(flight_picoseconds_), *peer_,
                      std::bit_cast<std::uint64_t>(packet));
  }
  // When the last bit of the last packet will have left.
  Time free_at() const { return free_at_; }
  // Whether a PFC pause, or a lack of credits, holds the priority up.
  bool is_blocked(unsigned priority) const { return has_priority(blocked_, priority); }

  // Configuration and faults.

  FlowControl& flow_control() const { return *flow_control_; }
  // Replaces PFC by credits. The peer has a buffer of this many credits for each lane.
  void use_credits(std::uint32_t credits_per_lane);
  bool uses_credits() const { return uses_credits_; }
  // The rules must outlive the port.
  void set_arbitration(const Arbitration& rules);
  // A peer that cuts through receives a packet as soon as its link header has arrived.
  void set_peer_cuts_through(bool cuts_through) { peer_cuts_through_ = cuts_through; }
  // Outages may overlap. The port is up when all of them have ended.
  void begin_outage();
  void end_outage();
  // The link's delay must not change.
  void set_link(const LinkSpec& link);

  // For the port's FlowControl.

  unsigned blocked_priorities() const { return blocked_; }
  void set_blocked_priorities(unsigned priorities) { blocked_ = static_cast<std::uint8_t>(priorities); }
  // A control frame, which is a PFC pause or its end, goes before all packets.
  void set_control_frame_due(bool is_due) { is_control_frame_due_ = is_due; }
  void start_if_ready() {
    if (!is_sending_ && has_something_to_send()) start_sending();
  }
  // Sends this many bytes, starting now. Returns when the last bit will have left.
  Time occupy_link(std::uint32_t wire_bytes);
  // Draws whether a faulty link loses or corrupts a control frame.
  bool loses_control_frame();

 private:
  unsigned ready_priorities() const { return offered_ & ~blocked_; }
  bool has_something_to_send() const { return ready_priorities() != 0 || is_control_frame_due_; }
  void count_sent(const Packet& packet) {
    node_.counters().last_sent = node_.now();
    node_.counters().data_packet_hops += static_cast<std::uint64_t>(packet.part.carries_data);
  }
  void update_flags();
  void start_sending();
  void send_next(std::uint64_t unused = 0);
  void send_next_slow_path();
  void send_first_ready_packet();
  void schedule_next_send();
  // Returns false if the flow control has held the packet back.
  bool transmit_slow_path(Packet* packet);
  void fire(std::uint64_t arriving_packet) override;

 public:
  // The handler of the event at which the link is free for the next packet.
  using LinkFreeHandler = sim::Callback<Port, &Port::send_next>;

 private:
  // A packet that need not wait touches only these members, which fill the first cache line.
  Node& node_;
  Port* peer_ = nullptr;
  const sim::Scheduler* peer_scheduler_ = nullptr;
  Time free_at_{};
  std::uint32_t byte_picoseconds_ = 0;    // valid with `has_fast_path_`
  std::uint32_t flight_picoseconds_ = 0;  // `flight_time_`, likewise
  std::uint32_t index_;
  std::uint8_t offered_ = 0;  // the priorities for which the node has packets
  std::uint8_t blocked_ = 0;  // the priorities that the flow control holds up
  bool is_control_frame_due_ = false;
  bool is_sending_ = false;     // `send_next` is scheduled or running
  bool has_fast_path_ = false;  // see `update_flags`
  bool peer_cuts_through_ = false;
  bool is_up_ = true;
  bool is_faulty_ = false;  // the link loses or corrupts packets
  bool uses_credits_ = false;

  LinkFreeHandler send_next_{*this};
  const Arbitration* arbitration_;
  Arbiter arbiter_;
  std::unique_ptr<FlowControl> flow_control_;
  Time flight_time_{};  // the link's delay plus the peer's latency
  LinkSpec link_;
  std::uint32_t outages_ = 0;
};

}  // namespace verbatim::fabric
