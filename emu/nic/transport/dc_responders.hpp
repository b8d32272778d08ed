// A DC target answers each initiator through a QP that software never sees. It is made when the first request
// comes, and starts afresh with each new connection.
#pragma once

#include <cstdint>
#include <map>
#include <tuple>

#include "emu/fabric/packet/packet.hpp"

namespace verbatim::nic {

class Nic;
class QueuePair;

class DcResponders {
 public:
  explicit DcResponders(Nic& nic) : nic_(nic) {}

  [[gnu::noinline]] void receive(const QueuePair& target, const fabric::Packet& packet);
  void remove(std::uint32_t target);

 private:
  struct Responder {
    std::uint32_t qp;
    std::uint32_t connection;
  };

  Nic& nic_;
  // By target, and the initiator's host and QP.
  std::map<std::tuple<std::uint32_t, fabric::HostId, std::uint32_t>, Responder> responders_;
};

}  // namespace verbatim::nic
