#include "core/detail/verbs/basic_qp.hpp"

#include <algorithm>

#include "core/detail/devices/rdma_errors.hpp"

namespace gdaki::detail {

BasicQp::BasicQp(const DeviceContext& context, std::uint32_t max_sends, std::uint32_t max_receives) {
  const auto cq_depth = static_cast<int>(max_sends + max_receives);
  cq_ = own_or_throw(ibv_create_cq(context.verbs.get(), cq_depth, /*cq_context=*/nullptr, /*channel=*/nullptr,
                                   /*comp_vector=*/0),
                     ibv_destroy_cq, "create a CQ");

  ibv_qp_init_attr init{};
  init.send_cq = cq_.get();
  init.recv_cq = cq_.get();
  init.cap = {.max_send_wr = max_sends,
              .max_recv_wr = std::max(max_receives, 1U),
              .max_send_sge = 1,
              .max_recv_sge = 1,
              .max_inline_data = 0};
  init.qp_type = IBV_QPT_RC;
  init.sq_sig_all = 1;
  qp_ = own_or_throw(ibv_create_qp(context.pd.get(), &init), ibv_destroy_qp, "create a QP");

  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_INIT;
  attributes.port_num = DeviceContext::kPort;
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
  int mask = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  if (!context.is_iwarp()) {
    // iWARP has neither atomics nor partition keys.
    attributes.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
    mask |= IBV_QP_PKEY_INDEX;
  }
  modify(attributes, mask, "initialize a QP");
}

void BasicQp::modify(ibv_qp_attr attributes, int mask, const char* action) const {
  throw_on_error(ibv_modify_qp(qp_.get(), &attributes, mask), action);
}

void BasicQp::move_to_error() const {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  ibv_modify_qp(qp_.get(), &attributes, IBV_QP_STATE);
}

bool BasicQp::post_send(ibv_send_wr request, ibv_sge data) const {
  request.sg_list = &data;
  request.num_sge = data.length > 0 ? 1 : 0;
  ibv_send_wr* bad_request = nullptr;
  return ibv_post_send(qp_.get(), &request, &bad_request) == 0;
}

bool BasicQp::post_receive(std::uint64_t wr_id, ibv_sge buffer) const {
  ibv_recv_wr request{
      .wr_id = wr_id, .next = nullptr, .sg_list = &buffer, .num_sge = buffer.length > 0 ? 1 : 0};
  ibv_recv_wr* bad_request = nullptr;
  return ibv_post_recv(qp_.get(), &request, &bad_request) == 0;
}

std::optional<ibv_wc> BasicQp::poll() const {
  ibv_wc completion{};
  if (ibv_poll_cq(cq_.get(), /*num_entries=*/1, &completion) <= 0) return std::nullopt;
  return completion;
}

}  // namespace gdaki::detail
