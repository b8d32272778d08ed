// One end of a full-duplex link: serialization, arbitration between priorities, and flow control. On Ethernet
// that is PFC (IEEE 802.1Qbb), where a pause lasts for its quanta unless it is renewed or lifted. On
// InfiniBand, NVLink and the links of a cell fabric a packet leaves only when its virtual lane has credits
// for it.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <memory>

#include "emu/fabric/link/arbiter.hpp"
#include "emu/fabric/observer.hpp"
#include "emu/fabric/packet/packet.hpp"
#include "emu/fabric/routing/groups.hpp"
#include "emu/sim/scheduler.hpp"

namespace verbatim::fabric {

using NodeId = std::uint32_t;

struct LinkSpec {
  Rate rate = Rate::gbps(400);
  Time delay = 500ns;
  double loss = 0;
  double corruption = 0;  // such a packet arrives, and fails its CRC

  // What can still arrive after a node decides to pause: a round trip and that node's pipeline; the packet
  // that crossed the threshold; one that the pause frame waits behind; the frame; and one that the peer has
  // begun.
  std::uint64_t headroom(Time latency) const {
    return rate.bytes_in(2 * delay + latency) + 3 * kLargestPacket + kSmallestWireSize;
  }
};

inline constexpr std::uint32_t kCreditBytes = 64;
inline std::uint32_t credits_for(const Packet& packet) {
  return (packet.frame_bytes() + kCreditBytes - 1) / kCreditBytes;
}

struct Counters {
  std::uint64_t data_packet_hops = 0;
  Time last_sent{};
  std::uint64_t cell_hops = 0;
  std::uint64_t drops = 0;
  std::uint64_t pfc_pauses = 0;
  std::uint64_t ecn_marks = 0;
  std::uint64_t queue_peak_bytes = 0;
};

// What all nodes of a fabric share, or of one partition of it.
struct Medium {
  void set_observer(Observer* to) {
    observer = to;
    follower = to != nullptr && to->follows_packets() ? to : nullptr;
  }

  sim::Scheduler& scheduler;
  Observer* observer = nullptr;
  Observer* follower = nullptr;  // the same, if it follows packets
  std::uint32_t edition = 1;     // of the routes
  PacketPool packets{};
  std::shared_ptr<Groups> groups = std::make_shared<Groups>();
  Arbitration arbitration{};
  std::uint16_t pause_quanta = UINT16_MAX;  // each is the time of 512 bits
};

// A switch or a NIC.
class Node : public sim::Component {
 public:
  // A packet reaches `receive` `latency` after its last bit.
  Node(Medium& medium, NodeId id, Time latency)
      : Component(medium.scheduler), medium_(medium), id_(id), latency_(latency) {}
  virtual ~Node() = default;

  NodeId id() const { return id_; }
  const Counters& counters() const { return counters_; }
  PacketPool& packets() { return medium_.packets; }
  std::uint32_t edition() const { return medium_.edition; }
  Groups& groups() const { return *medium_.groups; }

  virtual void receive(Port& port, Packet* packet) = 0;
  // The next packet of a priority that the node has offered. Returning null withdraws the offer.
  virtual Packet* dequeue(Port& port, unsigned priority) = 0;
  // The port by which all packets of the route leave, if there is one.
  virtual const Port* plan(const Route& /*route*/) { return nullptr; }
  virtual void link_changed(Port& /*port*/) {}
  // As `sim::Handler::anticipate`, from depth 1 on: the port, the packet and the node's own start have come.
  virtual void anticipate_receive(const Port& /*port*/, const Packet& /*packet*/, unsigned /*depth*/) const {}
  virtual void anticipate_dequeue(const Port& /*port*/, unsigned /*depth*/) const {}
  [[gnu::noinline]] virtual void drop(const Port& port, Packet* packet, DropReason reason);

 protected:
  friend class Port;
  // The packet will have left this node's buffer at that time.
  void return_credits(Packet& packet, Time time) {
    if (packet.creditor != nullptr) send_credits(packet, time);
  }

  Medium& medium_;
  Counters counters_;

 private:
  [[gnu::noinline]] void send_credits(Packet& packet, Time time);

  NodeId id_;
  Time latency_;
};

// As a handler, it takes the packets that arrive.
class alignas(64) Port final : sim::Handler {
 public:
  Port(Node& node, std::uint32_t index)
      : node_(node), index_(index), arbitration_(&node.medium_.arbitration) {}
  static void connect(Port& a, Port& b, const LinkSpec& link);

  const Node& node() const { return node_; }
  std::uint32_t index() const { return index_; }
  Port& peer() const { return *peer_; }
  const LinkSpec& link() const { return link_; }
  bool up() const { return up_; }

  // As far as the way is fixed.
  [[gnu::noinline]] Itinerary itinerary_for(const Route& route) const;

  // The node has packets of this priority; the port pulls them as the wire allows.
  void offer(unsigned priority) {
    offered_ |= 1U << priority;
    kick();
  }
  // The same, but the first pull is an event of its own.
  void offer_later(unsigned priority);
  unsigned offered() const { return offered_; }
  void withdraw(unsigned priority) { offered_ &= ~(1U << priority); }
  // Whether a packet may skip the queue and go straight to `transmit`.
  bool idle_for(unsigned priority) const {
    return !pump_scheduled_ && ((offered_ | paused_) >> priority & 1U) == 0 && free_at_ <= node_.now();
  }
  [[gnu::always_inline]] void transmit(Packet* packet) {
    if (!plain_ || node_.medium_.follower != nullptr) [[unlikely]]
      return transmit_with_care(packet);
    const Time now = node_.counters_.last_sent = node_.now();
    node_.counters_.data_packet_hops += static_cast<std::uint64_t>(traits(packet->opcode).carries_data());
    free_at_ = now + Time(std::int64_t{packet->wire_bytes} * byte_time_);
    node_.send(*peer_scheduler_, free_at_ + Time(short_flight_), *peer_,
               std::bit_cast<std::uint64_t>(packet));
  }
  // When its last packet will have left.
  Time free_at() const { return free_at_; }
  // Whether a pause, or want of credits, holds the priority up.
  bool blocked(unsigned priority) const { return (paused_ >> priority & 1U) != 0; }
  // The packet that waits for credits, if any.
  const Packet* held(unsigned priority) const { return credits_ ? credits_->held[priority] : nullptr; }

  bool pausing(unsigned priority) const { return (pausing_ >> priority & 1U) != 0; }
  // For a set of priorities, one bit for each.
  [[gnu::noinline]] void set_pausing(unsigned priorities, bool pause);
  void set_arbitration(const Arbitration& rules);

  // From now on its peer has a buffer of so many credits for each lane, and sends no pauses.
  void use_credits(std::uint32_t credits);
  bool uses_credits() const { return credits_ != nullptr; }
  // Such a peer takes a packet when its header has come.
  void set_peer_cuts_through(bool cuts) { cuts_through_ = cuts; }

  // Outages may overlap; the port is up when all have ended.
  void begin_outage();
  void end_outage();
  // The delay must stay as it is.
  void set_link(const LinkSpec& link);

 private:
  friend class Node;
  struct Credits {
    std::array<std::uint32_t, kPriorities> left;
    std::array<Packet*, kPriorities> held;  // for want of them
  };

  struct Pump final : sim::Handler {
    explicit Pump(Port& owner) : port(owner) {}
    void fire(std::uint64_t /*unused*/) override { port.pump(); }
    void anticipate(std::uint64_t unused, unsigned depth) const override;
    Port& port;
  };
  struct KeepAlive final : sim::Handler {
    void fire(std::uint64_t /*unused*/) override {}
  };

  bool spend_credits(Packet* packet);
  void arrive_credits(std::uint64_t lane_and_count);
  [[gnu::noinline]] void transmit_with_care(Packet* packet);
  void review();
  void kick() {
    if (!pump_scheduled_ && ((offered_ & ~paused_) != 0 || pause_due_)) start_pump();
  }
  [[gnu::noinline]] void start_pump();
  [[gnu::noinline]] void pump_with_care();
  [[gnu::noinline]] void pull();
  void pump_again();
  [[gnu::flatten]] void pump();
  bool damage(Packet* packet);
  Time pause_time() const;
  void announce(unsigned priorities);
  void send_pause();
  void renew_pause(std::uint64_t unused);
  void end_pause(std::uint64_t unused);
  void fire(std::uint64_t argument) override;
  void anticipate(std::uint64_t argument, unsigned depth) const override;
  void arrive_pause(std::uint64_t priorities);
  void miss_pause(std::uint64_t unused);

  // A packet that need not wait touches only the first cache line.
  Node& node_;
  Port* peer_ = nullptr;
  const sim::Scheduler* peer_scheduler_ = nullptr;
  Time free_at_{};
  std::uint32_t byte_time_ = 0;  // these two in picoseconds, if it is plain
  std::uint32_t short_flight_ = 0;
  std::uint32_t index_;
  std::uint8_t offered_ = 0;  // these four are sets of priorities
  std::uint8_t paused_ = 0;   // by the peer, or by a held packet
  std::uint8_t pausing_ = 0;
  std::uint8_t announced_ = 0;
  bool pause_due_ = false;  // a frame must go out
  bool pump_scheduled_ = false;
  bool plain_ = false;  // nothing needs care, and a byte takes whole picoseconds
  bool cuts_through_ = false;
  bool up_ = true;
  Pump pump_{*this};
  const Arbitration* arbitration_;
  Arbiter arbiter_;
  std::unique_ptr<Credits> credits_;
  sim::Callback<Port, &Port::arrive_credits> arrive_credits_{*this};
  LinkSpec link_;
  Time flight_{};  // delay, plus the peer's latency
  std::uint32_t outages_ = 0;
  bool faulty_ = false;
  // Each of these deadlines has at most one event, which chases it.
  Time renew_at_ = kNever;
  Time paused_until_ = kNever;
  KeepAlive keep_alive_;
  sim::Callback<Port, &Port::miss_pause> miss_pause_{*this};
  sim::Callback<Port, &Port::arrive_pause> arrive_pause_{*this};
  sim::Callback<Port, &Port::renew_pause> renew_pause_{*this};
  sim::Callback<Port, &Port::end_pause> end_pause_{*this};
};

}  // namespace verbatim::fabric
