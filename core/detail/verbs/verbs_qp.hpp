// Not public.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "core/detail/devices/context.hpp"
#include "core/queue.hpp"

namespace gdaki::detail {

// What an InfiniBand RC QP with one CQ does, on any device.
class VerbsQp {
 public:
  virtual ~VerbsQp() = default;

  // How many may be outstanding. The device may allow fewer than were asked for.
  std::uint32_t sends() const { return sends_; }
  std::uint32_t receives() const { return receives_; }

  virtual Endpoint endpoint() const = 0;
  virtual void connect(const Endpoint& peer, const ConnectOptions& options) = 0;
  // All that is outstanding is then flushed.
  virtual void fail() = 0;

  // False if the device refuses it.
  virtual bool post(ibv_send_wr request, ibv_sge data) = 0;
  virtual bool post(ibv_recv_wr request, ibv_sge data) = 0;
  virtual std::optional<ibv_wc> poll() = 0;
  // Does what the peer and the requests need of this CPU.
  virtual void serve() {}

 protected:
  VerbsQp(const Context& context, std::uint32_t sends, std::uint32_t receives)
      : sends_(affordable(context, sends)), receives_(affordable(context, receives)) {}

 private:
  // Devices reach their own limit only with the smallest requests.
  static std::uint32_t affordable(const Context& context, std::uint32_t wanted) {
    return std::min(wanted, static_cast<std::uint32_t>(context.limits.max_qp_wr / 4));
  }

  std::uint32_t sends_;
  std::uint32_t receives_;
};

std::unique_ptr<VerbsQp> rc_qp(std::shared_ptr<Context> context, std::uint32_t sends, std::uint32_t receives);
std::unique_ptr<VerbsQp> iwarp_qp(std::shared_ptr<Context> context, std::uint32_t sends,
                                  std::uint32_t receives);

}  // namespace gdaki::detail
