#include "emu/nic/transport/dc_responders.hpp"

#include "emu/nic/nic.hpp"

namespace verbatim::nic {

void DcResponders::receive(const QueuePair& target, const fabric::Packet& packet) {
  const std::uint32_t connection = packet.header.connection;
  if (connection == 0) return;  // not from an initiator
  Responder& responder = responders_[{target.number(), packet.route.source, packet.header.source_qp}];
  if (responder.qp == 0) {
    QpSpec spec = target.spec();
    spec.dc_target = target.number();
    spec.events = nullptr;
    responder.qp = nic_.add_qp(spec);
  }
  if (connection > responder.connection) {
    responder.connection = connection;
    nic_.qp(responder.qp)->fail();  // which gives back the receive of a message that was cut off
    nic_.modify_qp(responder.qp, QpState::kReset, {});
    nic_.qp(responder.qp)->answer(target, packet);
    ++nic_.count().rx_dct_connect;
  }
  if (connection == responder.connection) nic_.qp(responder.qp)->receive(packet);
}

void DcResponders::remove(std::uint32_t target) {
  const auto first = responders_.lower_bound({target, 0, 0});
  const auto end = responders_.lower_bound({target + 1, 0, 0});
  for (auto entry = first; entry != end; ++entry) nic_.remove_qp(entry->second.qp);
  responders_.erase(first, end);
}

}  // namespace verbatim::nic
