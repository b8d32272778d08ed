// A transport is the protocol of a QP. It turns the requests of the send queue into packets, and arriving
// packets into data and completions. It reaches the rest of the NIC only through its QpContext, so it can be
// tested alone.
//
// To add a transport, give it a value in fabric::Service, and write kinds/NAME.cpp with a function
// `TransportKind NAME_transport()`. The build finds that file. A transport that has no BTH also adds its own
// headers to the body of fabric::Packet, and a case for them to ReceiveSteering.
#pragma once

#include <cstdint>
#include <memory>

#include "emu/fabric/packet/packet.hpp"

namespace verbatim::nic {

class QpContext;

// Tells a transport's timers apart. Each transport chooses its own values.
using TimerId = std::uint8_t;

class Transport {
 public:
  virtual ~Transport() = default;

  // The QP has entered the ready-to-receive state, or the ready-to-send state.
  virtual void start_receiving() {}
  virtual void start_sending() {}
  // The port is free. Returns null if nothing can be sent now. The transport must then wake its QP when that
  // changes, unless `QpContext::may_send` or a doorbell will.
  virtual fabric::Packet* next_packet() = 0;
  virtual void receive(const fabric::Packet& packet) = 0;
  virtual void timer_expired(TimerId /*timer*/) {}
  // The QP has failed. Completes every request that the transport has fetched, with a flush error.
  virtual void flush_sends() = 0;
};

struct TransportKind {
  fabric::Service service;
  bool is_reliable = false;
  bool is_connectionless = false;  // each WQE names its destination
  bool is_datagram = false;        // each message is one packet, and may come from anyone
  std::unique_ptr<Transport> (*make)(QpContext& qp);
};

const TransportKind& transport_kind(fabric::Service service);

}  // namespace verbatim::nic
