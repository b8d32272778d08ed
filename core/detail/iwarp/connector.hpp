// Sets up the two iWARP connections of one queue through RDMA CM. Each end listens, and also connects to the
// other end's listener.
//
// With two connections, neither end needs to be the server or to wait for the other, and a queue can connect
// to itself. On each connection the end that connected also sends first, as MPA requires (RFC 5044, 7.1.2).
#pragma once

#include <memory>
#include <string>

#include "core/detail/devices/context.hpp"
#include "core/queue.hpp"

struct rdma_cm_id;
struct rdma_event_channel;

namespace gdaki::detail {

// Returns an IP address of an iWARP device, in the form of a GID. An IPv4 address is preferred.
Gid find_iwarp_address(const std::string& device_name);

class Connector {
 public:
  enum class State : std::uint8_t { kIdle, kConnecting, kConnected, kFailed };

  // Starts listening. The arguments are the numbers of the QPs that the two connections will use.
  Connector(const DeviceContext& context, std::uint32_t outbound_qp, std::uint32_t inbound_qp);

  Endpoint endpoint() const { return local_; }
  // Starts the outbound connection. process_events() continues it.
  void connect(const Endpoint& peer, const ConnectOptions& options);
  // Handles the RDMA CM events that have arrived, without waiting.
  void process_events();
  State outbound_state() const { return outbound_state_; }

 private:
  void listen();
  void start_attempt();
  // Takes the next step of the outbound connection. Returns false if this attempt has failed.
  bool continue_attempt(int event_type);
  void retry_or_fail();
  void accept(rdma_cm_id* id, std::uint32_t peer_reads);

  Endpoint local_;
  Endpoint peer_{};
  std::uint8_t dscp_ = 0;
  std::uint8_t retries_left_ = 0;
  std::uint32_t outbound_qp_;
  std::uint32_t inbound_qp_;
  State outbound_state_ = State::kIdle;
  std::shared_ptr<rdma_event_channel> event_channel_;
  std::shared_ptr<rdma_cm_id> listener_;  // Destroyed once the inbound connection is established.
  std::shared_ptr<rdma_cm_id> outbound_id_;
  std::shared_ptr<rdma_cm_id> inbound_id_;
};

}  // namespace gdaki::detail
