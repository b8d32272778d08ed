// A queue pair as its transport and its work queues see it: the QP's settings, and the actions that they can
// ask of the NIC. QueuePair implements the actions on the emulated NIC. A unit test implements them with no
// NIC at all.
#pragma once

#include <algorithm>
#include <cstdint>

#include "emu/fabric/link/node.hpp"
#include "emu/nic/commands.hpp"
#include "emu/nic/counters.hpp"
#include "emu/nic/memory/dma.hpp"
#include "emu/nic/queues/receive_queue.hpp"
#include "emu/nic/queues/send_queue.hpp"
#include "emu/nic/spec.hpp"
#include "emu/nic/transport/transport.hpp"
#include "emu/sim/scheduler.hpp"

namespace verbatim::nic {

class CompletionQueue;
class SharedReceiveQueue;

// What all the QPs of one NIC share.
struct NicResources {
  const sim::Scheduler& clock;
  const NicSpec& spec;
  Counters& counters;
  MemoryKeys& keys;
  fabric::Context& fabric;  // for its packet pool and multicast groups
};

class QpContext {
 public:
  QpContext(const QpContext&) = delete;
  QpContext& operator=(const QpContext&) = delete;

  Time now() const { return resources_.clock.now(); }
  const NicSpec& nic_spec() const { return resources_.spec; }
  Counters& counters() const { return resources_.counters; }
  MemoryKeys& keys() const { return resources_.keys; }
  fabric::PacketPool& packets() const { return resources_.fabric.packets; }
  const fabric::Groups& groups() const { return *resources_.fabric.groups; }

  std::uint32_t number() const { return number_; }
  QpState state() const { return state_; }
  const QpSpec& spec() const { return spec_; }
  const QpAttributes& attributes() const { return attributes_; }
  const fabric::Route& route() const { return route_; }
  bool is_reliable() const { return kind_.is_reliable; }
  bool is_datagram() const { return kind_.is_datagram; }
  bool is_connectionless() const { return kind_.is_connectionless; }
  SendQueue& send_queue() { return send_queue_; }
  ReceiveQueue& receive_queue() { return receive_queue_; }

  // Accesses memory in this protection domain, which is the QP's own unless an SRQ brings another.
  Dma dma(std::uint32_t pd) const { return {keys(), packets(), {.pd = pd, .qp = number_}}; }
  Dma dma() const { return dma(spec_.pd); }
  // A message of no bytes still takes one packet.
  std::uint32_t packets_for(std::uint32_t bytes) const {
    return bytes == 0 ? 1 : (bytes - 1) / attributes_.mtu + 1;
  }
  // How long the NIC takes to read the first packet of this many bytes over PCIe.
  Time read_latency(const Mapping& mapping, std::uint32_t bytes) const {
    const Profile& profile = nic_spec().profile;
    return (mapping.on_gpu ? profile.gpu_read : profile.host_read) +
           profile.pcie.time_for(std::min(bytes, attributes_.mtu));
  }

  // Sending.

  // A packet with the QP's route, and no body yet.
  virtual fabric::Packet* new_packet() = 0;
  // Sends an acknowledgement or a notification, ahead of the data packets of all QPs.
  virtual void send_now(fabric::Packet* packet) = 0;
  // The transport may have something to send. `Transport::next_packet` will be called when the port is free.
  virtual void wake() = 0;
  // Whether a packet may leave now, given `not_before` and the QP's rate limit. If not, the QP wakes when it
  // may.
  virtual bool may_send(Time not_before) = 0;
  virtual bool is_wake_scheduled() const = 0;
  // `Transport::timer_expired` will be called at that time. A timer cannot be cancelled.
  virtual void start_timer(Time time, TimerId timer) = 0;

  // Telling software.

  virtual void complete(Completion completion) = 0;
  virtual void raise_async_event(AsyncEvent event) = 0;
  // Moves to the error state, and flushes both work queues. `Transport::flush_sends` is called before
  // `SendQueue::flush`. Afterwards the transport receives nothing, but is still asked for its queued
  // responses.
  virtual void fail() = 0;
  // Moves to the send queue error state, and flushes the send queue. The QP goes on receiving.
  virtual void fail_send_queue() = 0;

  // Congestion control.

  virtual void receive_congestion_notification() = 0;
  // A packet has arrived with a congestion mark. Returns whether its sender is due a notification, and if so
  // counts that as sent.
  virtual bool receive_congestion_mark(const fabric::Packet& packet) = 0;

  // These three are for UD and DC, whose WQEs name their destinations.

  virtual fabric::Route route_for(const Path& path) const = 0;
  // Points the QP at a new destination. Returns false if that changes its priority, or moves it between the
  // wire and loopback. The QP must then send nothing now, and is woken to join the right transmit queue.
  virtual bool set_destination(const Path& path, std::uint32_t remote_qp) = 0;
  virtual std::uint32_t next_dc_connection() = 0;

  // Other objects of the NIC. These return null if there is none, and `find_cq` also for another process's
  // CQ.

  virtual CompletionQueue* find_cq(std::uint32_t number) = 0;
  virtual SharedReceiveQueue* find_srq(std::uint32_t number) = 0;

  // The random delay that a scenario's `schedule: hostile` adds to the fetch of a WQE, to expose races. It is
  // 0 without that setting.
  virtual Time hostile_fetch_delay() = 0;

  // These pass on to nic::Observer, which describes them.
  virtual void report_fetch(const SendWqe& /*wqe*/) {}
  virtual void report_retransmission() {}
  virtual void report_execution(const fabric::Packet& /*request*/, const ScatterList* /*receive*/,
                                std::uint64_t /*offset*/) {}

 protected:
  QpContext(const NicResources& resources, std::uint32_t number, const QpSpec& spec)
      : resources_(resources), kind_(transport_kind(spec.service)), number_(number), spec_(spec) {}
  ~QpContext() = default;

  const NicResources& resources_;
  const TransportKind& kind_;
  std::uint32_t number_;
  QpState state_ = QpState::kReset;
  fabric::Route route_;
  QpAttributes attributes_;
  QpSpec spec_;
  SendQueue send_queue_{*this};
  ReceiveQueue receive_queue_{*this, spec_.srq};
};

}  // namespace verbatim::nic
