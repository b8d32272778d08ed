// The unreliable connection service (UC): InfiniBand specification, volume 1, section 9.8.2.
#include "emu/nic/transport/ib/connection.hpp"
#include "emu/nic/transport/ib/unreliable_requester.hpp"
#include "emu/nic/transport/ib/unreliable_responder.hpp"

namespace verbatim::nic {
namespace {

class UcTransport final : public Transport {
 public:
  explicit UcTransport(QpContext& qp)
      : connection_(qp, /*addressing=*/nullptr), requester_(qp, /*addressing=*/nullptr), responder_(qp) {}

  fabric::Packet* next_packet() override { return Connection::allow_marking(requester_.next_packet()); }
  void receive(const fabric::Packet& packet) override {
    if (connection_.accept(packet)) responder_.receive(packet);
  }
  void flush_sends() override { requester_.flush(); }

 private:
  Connection connection_;
  UnreliableRequester requester_;
  UnreliableResponder responder_;
};

}  // namespace

TransportKind uc_transport() {
  return {.service = fabric::Service::kUc, .make = [](QpContext& qp) -> std::unique_ptr<Transport> {
            return std::make_unique<UcTransport>(qp);
          }};
}

}  // namespace verbatim::nic
