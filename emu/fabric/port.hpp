// One end of a full-duplex link: serialization, arbitration between priorities, and flow control. On Ethernet
// that is PFC (IEEE 802.1Qbb), where a pause lasts until the frame that lifts it: quanta are not modelled. On
// InfiniBand a packet leaves only when its virtual lane has credits for it.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "emu/fabric/groups.hpp"
#include "emu/fabric/observer.hpp"
#include "emu/fabric/packet.hpp"
#include "emu/sim/scheduler.hpp"

namespace verbatim::fabric {

using NodeId = std::uint32_t;

struct LinkSpec {
  Rate rate = Rate::gbps(400);
  Time delay = 500ns;
  double loss = 0;
};

inline constexpr std::uint32_t kCreditBytes = 64;
inline std::uint32_t credits_for(const Packet& packet) {
  return (packet.frame_bytes() + kCreditBytes - 1) / kCreditBytes;
}

struct Counters {
  std::uint64_t data_packet_hops = 0;
  std::uint64_t drops = 0;
  std::uint64_t pfc_pauses = 0;
  std::uint64_t ecn_marks = 0;
  std::uint64_t queue_peak_bytes = 0;
};

// What all nodes of a fabric share.
struct Medium {
  sim::Scheduler& scheduler;
  PacketPool packets{};
  Groups groups{};
  Observer* observer = nullptr;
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
  Groups& groups() const { return medium_.groups; }

  virtual void receive(Port& port, Packet* packet) = 0;
  // The next packet of a priority that the node has offered. Returning null withdraws the offer.
  virtual Packet* dequeue(Port& port, unsigned priority) = 0;
  virtual void link_changed(Port& /*port*/) {}

 protected:
  friend class Port;
  void drop(const Port& port, Packet* packet, DropReason reason);
  // The packet will have left this node's buffer at that time.
  void return_credits(Packet& packet, Time time);

  Medium& medium_;
  Counters counters_;

 private:
  NodeId id_;
  Time latency_;
};

class Port {
 public:
  Port(Node& node, std::uint32_t index) : node_(node), index_(index) {}
  static void connect(Port& a, Port& b, const LinkSpec& link);

  const Node& node() const { return node_; }
  std::uint32_t index() const { return index_; }
  Port& peer() const { return *peer_; }
  const LinkSpec& link() const { return link_; }
  bool up() const { return outages_ == 0; }

  // The node has packets of this priority; the port pulls them as the wire allows.
  void offer(unsigned priority) {
    offered_ |= 1U << priority;
    kick();
  }
  // The same, but the first pull is an event of its own.
  void offer_later(unsigned priority);
  void withdraw(unsigned priority) { offered_ &= ~(1U << priority); }
  // Whether a packet may skip the queue and go straight to `transmit`.
  bool idle_for(unsigned priority) const {
    return !pump_scheduled_ && ((offered_ | paused_) >> priority & 1U) == 0 && free_at_ <= node_.now();
  }
  void transmit(Packet* packet);

  bool pausing(unsigned priority) const { return (pausing_ >> priority & 1U) != 0; }
  void set_pausing(unsigned priority, bool pause);

  // Makes it an InfiniBand port whose peer has a buffer of so many credits for each lane. A peer that cuts
  // through takes a packet when its header has come.
  void use_credits(std::uint32_t credits, bool cuts_through);

  // Outages may overlap; the port is up when all have ended.
  void begin_outage();
  void end_outage();
  void set_loss(double probability) { link_.loss = probability; }

 private:
  friend class Node;
  struct Credits {
    std::array<std::uint32_t, kPriorities> left;
    std::array<Packet*, kPriorities> held;  // for want of them
    bool cuts_through;
  };

  bool spend_credits(Packet* packet);
  void arrive_credits(std::uint64_t lane_and_count);
  void kick();
  void pump(std::uint64_t unused);
  unsigned arbitrate(unsigned ready);
  void arrive(std::uint64_t packet);
  void arrive_pause(std::uint64_t priorities);

  Node& node_;
  Port* peer_ = nullptr;
  LinkSpec link_;
  Time flight_{};  // delay, plus the peer's latency
  Time free_at_{};
  std::unique_ptr<Credits> credits_;
  std::uint32_t index_;
  std::uint32_t outages_ = 0;
  std::uint8_t offered_ = 0;  // these four are sets of priorities
  std::uint8_t paused_ = 0;   // by the peer, or by a held packet
  std::uint8_t pausing_ = 0;
  std::uint8_t announced_ = 0;
  std::uint8_t last_served_ = 0;
  bool pump_scheduled_ = false;
  sim::Callback<Port, &Port::pump> pump_{*this};
  sim::Callback<Port, &Port::arrive> arrive_{*this};
  sim::Callback<Port, &Port::arrive_pause> arrive_pause_{*this};
  sim::Callback<Port, &Port::arrive_credits> arrive_credits_{*this};
};

}  // namespace verbatim::fabric
