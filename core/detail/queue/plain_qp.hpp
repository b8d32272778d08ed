// Not public.
#pragma once

#include <memory>
#include <optional>

#include "core/detail/devices/context.hpp"

namespace gdaki::detail {

// A reliable QP and its CQ, as verbs have them. Each request has one segment, and gives a completion.
class PlainQp {
 public:
  // It is left in INIT.
  PlainQp(const Context& context, std::uint32_t sends, std::uint32_t receives);

  std::uint32_t number() const { return qp_->qp_num; }
  void modify(ibv_qp_attr state, int mask, const char* action) const;
  void fail() const;

  // False if the device refuses it.
  bool post(ibv_send_wr request, ibv_sge data) const;
  bool post(ibv_recv_wr request, ibv_sge data) const;
  std::optional<ibv_wc> poll() const;

 private:
  std::shared_ptr<ibv_cq> cq_;
  std::shared_ptr<ibv_qp> qp_;
};

}  // namespace gdaki::detail
