#include <mutex>

#include "core/detail/iwarp/requester.hpp"
#include "core/detail/iwarp/responder.hpp"
#include "core/detail/iwarp/streams.hpp"
#include "core/detail/verbs/verbs_qp.hpp"

namespace gdaki::detail {
namespace {

// As on InfiniBand, connecting returns at once, and an absent peer shows in the first completion.
class IwarpQp final : public VerbsQp {
 public:
  IwarpQp(std::shared_ptr<Context> context, std::uint32_t sends, std::uint32_t receives)
      : VerbsQp(*context, sends, receives),
        context_(std::move(context)),
        requester_(context_, this->sends(), completions_),
        responder_(context_, completions_),
        streams_(*context_, requester_.qp(), responder_.qp()) {}

  Endpoint endpoint() const override { return streams_.endpoint(); }
  void connect(const Endpoint& peer, const ConnectOptions& options) override {
    const std::scoped_lock lock(connecting_);
    streams_.connect(peer, options);
  }
  void fail() override {
    requester_.fail(IBV_WC_WR_FLUSH_ERR);
    responder_.fail();
  }
  bool post(ibv_send_wr request, ibv_sge data) override {
    requester_.post(request, data);
    serve();
    return true;
  }
  bool post(ibv_recv_wr request, ibv_sge data) override {
    responder_.post(request.wr_id, data);
    return true;
  }
  std::optional<ibv_wc> poll() override {
    if (completions_.empty()) return std::nullopt;
    const ibv_wc completion = completions_.front();
    completions_.pop_front();
    return completion;
  }
  void serve() override {
    const std::scoped_lock lock(connecting_);
    streams_.serve();
    responder_.serve();
    const Streams::State state = streams_.outbound();
    if (state == Streams::State::kRefused) requester_.fail(IBV_WC_RETRY_EXC_ERR);
    if (state == Streams::State::kRefused || state == Streams::State::kUp) requester_.serve();
  }

 private:
  std::shared_ptr<Context> context_;
  std::deque<ibv_wc> completions_;
  Requester requester_;
  Responder responder_;
  std::mutex connecting_;  // only `connect` comes from a thread other than the proxy
  Streams streams_;
};

}  // namespace

std::unique_ptr<VerbsQp> iwarp_qp(std::shared_ptr<Context> context, std::uint32_t sends,
                                  std::uint32_t receives) {
  return std::make_unique<IwarpQp>(std::move(context), sends, receives);
}

}  // namespace gdaki::detail
