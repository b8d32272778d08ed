#include "core/detail/queue/plain_qp.hpp"

#include <algorithm>

#include "core/detail/devices/check.hpp"

namespace gdaki::detail {

PlainQp::PlainQp(const Context& context, std::uint32_t sends, std::uint32_t receives)
    : cq_(own(ibv_create_cq(context.verbs.get(), static_cast<int>(sends + receives), nullptr, nullptr, 0),
              ibv_destroy_cq, "create a CQ")) {
  ibv_qp_init_attr shape{};
  shape.send_cq = shape.recv_cq = cq_.get();
  shape.cap = {sends, std::max(receives, 1U), 1, 1, 0};
  shape.qp_type = IBV_QPT_RC;
  shape.sq_sig_all = 1;
  qp_ = own(ibv_create_qp(context.pd.get(), &shape), ibv_destroy_qp, "create a QP");
  ibv_qp_attr state{};
  state.qp_state = IBV_QPS_INIT;
  state.port_num = Context::kPort;
  state.qp_access_flags =
      IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | (context.iwarp ? 0 : IBV_ACCESS_REMOTE_ATOMIC);
  modify(state, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS | (context.iwarp ? 0 : IBV_QP_PKEY_INDEX),
         "initialize a QP");
}

void PlainQp::modify(ibv_qp_attr state, int mask, const char* action) const {
  check(ibv_modify_qp(qp_.get(), &state, mask), action);
}

void PlainQp::fail() const {
  ibv_qp_attr state{};
  state.qp_state = IBV_QPS_ERR;
  ibv_modify_qp(qp_.get(), &state, IBV_QP_STATE);
}

bool PlainQp::post(ibv_send_wr request, ibv_sge data) const {
  ibv_send_wr* refused = nullptr;
  request.sg_list = &data;
  request.num_sge = data.length > 0 ? 1 : 0;
  return ibv_post_send(qp_.get(), &request, &refused) == 0;
}

bool PlainQp::post(ibv_recv_wr request, ibv_sge data) const {
  ibv_recv_wr* refused = nullptr;
  request.sg_list = &data;
  request.num_sge = data.length > 0 ? 1 : 0;
  return ibv_post_recv(qp_.get(), &request, &refused) == 0;
}

std::optional<ibv_wc> PlainQp::poll() const {
  ibv_wc completion{};
  return ibv_poll_cq(cq_.get(), 1, &completion) > 0 ? std::optional(completion) : std::nullopt;
}

}  // namespace gdaki::detail
