// The transport of RC, XRC and DC: a reliable requester and a reliable responder on one connection.
#pragma once

#include <memory>

#include "emu/nic/transport/ib/connection.hpp"
#include "emu/nic/transport/ib/reliable_requester.hpp"
#include "emu/nic/transport/ib/reliable_responder.hpp"

namespace verbatim::nic {

class ReliableTransport final : public Transport {
 public:
  // `addressing` is null for RC.
  ReliableTransport(QpContext& qp, std::unique_ptr<Addressing> addressing);

  void start_receiving() override { responder_.start(); }
  void start_sending() override { requester_.start(); }
  fabric::Packet* next_packet() override;
  void receive(const fabric::Packet& packet) override;
  void timer_expired(TimerId timer) override;
  void flush_sends() override { requester_.flush(); }

 private:
  std::unique_ptr<Addressing> addressing_;
  Connection connection_;
  // Which side next_packet() asks first. It alternates, so that neither requests nor responses can starve.
  bool is_requesters_turn_ = false;
  ReliableResponder responder_;
  ReliableRequester requester_;
};

}  // namespace verbatim::nic
