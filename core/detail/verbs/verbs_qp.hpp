// The interface through which the transport `verbs` posts work. It behaves like an InfiniBand RC QP with one
// CQ. InfiniBand and RoCE devices provide that behaviour themselves, and on iWARP it is emulated.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "core/detail/devices/context.hpp"
#include "core/queue.hpp"

namespace gdaki::detail {

class VerbsQp {
 public:
  virtual ~VerbsQp() = default;

  // The most requests that may be outstanding. The device may allow fewer than the caller wanted.
  std::uint32_t max_sends() const { return max_sends_; }
  std::uint32_t max_receives() const { return max_receives_; }

  virtual Endpoint endpoint() const = 0;
  virtual void connect(const Endpoint& peer, const ConnectOptions& options) = 0;
  // Moves the QP to the error state, which flushes its outstanding requests.
  virtual void move_to_error() = 0;

  // These two return false if the device rejects the request.
  virtual bool post_send(ibv_send_wr request, ibv_sge data) = 0;
  virtual bool post_receive(std::uint64_t wr_id, ibv_sge buffer) = 0;
  virtual std::optional<ibv_wc> poll() = 0;
  // Does the CPU's share of the work for this QP's requests and for the peer's. Call this regularly.
  virtual void progress() {}

 protected:
  VerbsQp(const DeviceContext& context, std::uint32_t wanted_sends, std::uint32_t wanted_receives)
      : max_sends_(limit_depth(context, wanted_sends)),
        max_receives_(limit_depth(context, wanted_receives)) {}

 private:
  // Devices reach their advertised max_qp_wr only with the smallest requests, so only a part of it is used. A
  // quarter is an arbitrary share that leaves a wide margin.
  static std::uint32_t limit_depth(const DeviceContext& context, std::uint32_t wanted) {
    return std::min(wanted, static_cast<std::uint32_t>(context.limits.max_qp_wr / 4));
  }

  std::uint32_t max_sends_;
  std::uint32_t max_receives_;
};

std::unique_ptr<VerbsQp> make_rc_qp(std::shared_ptr<DeviceContext> context, std::uint32_t wanted_sends,
                                    std::uint32_t wanted_receives);
std::unique_ptr<VerbsQp> make_iwarp_qp(std::shared_ptr<DeviceContext> context, std::uint32_t wanted_sends,
                                       std::uint32_t wanted_receives);

}  // namespace gdaki::detail
