// Emulates an InfiniBand RC QP on an iWARP device, with two iWARP connections. The Requester sends this QP's
// requests on the outbound connection, and the Responder serves the peer's requests on the inbound one.
#include <mutex>

#include "core/detail/iwarp/connector.hpp"
#include "core/detail/iwarp/requester.hpp"
#include "core/detail/iwarp/responder.hpp"
#include "core/detail/verbs/verbs_qp.hpp"

namespace gdaki::detail {
namespace {

class IwarpQp final : public VerbsQp {
 public:
  IwarpQp(std::shared_ptr<DeviceContext> context, std::uint32_t wanted_sends, std::uint32_t wanted_receives)
      : VerbsQp(*context, wanted_sends, wanted_receives),
        context_(std::move(context)),
        requester_(context_, max_sends(), completions_),
        responder_(context_, completions_),
        connector_(*context_, requester_.qp_number(), responder_.qp_number()) {}

  Endpoint endpoint() const override { return connector_.endpoint(); }

  // As on InfiniBand, this returns at once. If the peer is absent, the first completion reports an error.
  void connect(const Endpoint& peer, const ConnectOptions& options) override {
    const std::scoped_lock lock(connector_mutex_);
    connector_.connect(peer, options);
  }

  void move_to_error() override {
    requester_.fail(IBV_WC_WR_FLUSH_ERR);
    responder_.fail();
  }

  bool post_send(ibv_send_wr request, ibv_sge data) override {
    requester_.post(request, data);
    progress();
    return true;
  }

  bool post_receive(std::uint64_t wr_id, ibv_sge buffer) override {
    responder_.post_receive(wr_id, buffer);
    return true;
  }

  std::optional<ibv_wc> poll() override {
    if (completions_.empty()) return std::nullopt;
    const ibv_wc completion = completions_.front();
    completions_.pop_front();
    return completion;
  }

  void progress() override {
    const std::scoped_lock lock(connector_mutex_);
    connector_.process_events();
    responder_.progress();
    const Connector::State state = connector_.outbound_state();
    if (state == Connector::State::kFailed) requester_.fail(IBV_WC_RETRY_EXC_ERR);
    if (state == Connector::State::kFailed || state == Connector::State::kConnected) requester_.progress();
  }

 private:
  std::shared_ptr<DeviceContext> context_;
  std::deque<ibv_wc> completions_;  // The emulated CQ.
  Requester requester_;
  Responder responder_;
  std::mutex connector_mutex_;  // connect() is the only call that does not come from the proxy thread.
  Connector connector_;
};

}  // namespace

std::unique_ptr<VerbsQp> make_iwarp_qp(std::shared_ptr<DeviceContext> context, std::uint32_t wanted_sends,
                                       std::uint32_t wanted_receives) {
  return std::make_unique<IwarpQp>(std::move(context), wanted_sends, wanted_receives);
}

}  // namespace gdaki::detail
