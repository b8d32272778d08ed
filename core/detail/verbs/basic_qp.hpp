// A thin wrapper for an ibv_qp of type RC and its one CQ. The transport `verbs` uses it on all kinds of
// device.
#pragma once

#include <memory>
#include <optional>

#include "core/detail/devices/context.hpp"

namespace gdaki::detail {

// Every work request has at most one scatter/gather element, and produces a completion.
class BasicQp {
 public:
  // Creates the QP, and moves it to the INIT state.
  BasicQp(const DeviceContext& context, std::uint32_t max_sends, std::uint32_t max_receives);

  std::uint32_t number() const { return qp_->qp_num; }
  // Calls ibv_modify_qp. `action` completes the error message "cannot ...".
  void modify(ibv_qp_attr attributes, int mask, const char* action) const;
  // Moves the QP to the error state, which flushes its outstanding requests.
  void move_to_error() const;

  // These two return false if the device rejects the request.
  bool post_send(ibv_send_wr request, ibv_sge data) const;
  bool post_receive(std::uint64_t wr_id, ibv_sge buffer) const;
  std::optional<ibv_wc> poll() const;

 private:
  std::shared_ptr<ibv_cq> cq_;
  std::shared_ptr<ibv_qp> qp_;
};

}  // namespace gdaki::detail
