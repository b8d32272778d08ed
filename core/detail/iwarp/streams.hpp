// Not public.
#pragma once

#include <array>
#include <memory>
#include <string>

#include "core/detail/devices/context.hpp"
#include "core/queue.hpp"

struct rdma_cm_id;
struct rdma_event_channel;

namespace gdaki::detail {

// An IP address of an iWARP device, in the form of a GID. IPv4 is preferred.
std::array<std::uint8_t, 16> iwarp_address(const std::string& device);

// Connects two QPs through RDMA CM: one to the peer's listener, and one from it. So neither end has to know
// its role or wait for the other, a queue can be its own peer, and the end that connected speaks first, as
// MPA requires (RFC 5044, 7.1.2).
class Streams {
 public:
  enum class State : std::uint8_t { kIdle, kConnecting, kUp, kRefused };

  Streams(const Context& context, std::uint32_t outbound_qp, std::uint32_t inbound_qp);

  Endpoint endpoint() const { return own_; }
  void connect(const Endpoint& peer, const ConnectOptions& options);
  // Takes the events that have come. It never waits.
  void serve();
  State outbound() const { return state_; }

 private:
  void dial();
  void accept(rdma_cm_id* id, std::uint32_t reads);
  bool continue_dialling(int event);

  Endpoint own_;
  Endpoint peer_{};
  ConnectOptions options_;  // its retry_count is what is left
  std::uint32_t outbound_qp_;
  std::uint32_t inbound_qp_;
  State state_ = State::kIdle;
  std::shared_ptr<rdma_event_channel> events_;
  std::shared_ptr<rdma_cm_id> listener_;  // until the inbound stream is up
  std::shared_ptr<rdma_cm_id> outbound_;
  std::shared_ptr<rdma_cm_id> inbound_;
};

}  // namespace gdaki::detail
