// The kernel's connection manager, for all hosts. Connections are made by real management datagrams on QP 1,
// so they take time, show in a capture, and fail when the fabric does. Commands throw CommandError.
#pragma once

#include <rdma/rdma_user_cm.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>

#include "emu/kernel/cm/endpoint.hpp"
#include "emu/kernel/cm/messages.hpp"
#include "emu/machine/cluster.hpp"

namespace verbatim::kernel::cm {

class Channel;

inline constexpr std::uint32_t kUdpQkey = 0x01234567;
inline constexpr std::uint8_t kPacketLifetime = 16;  // as an exponent, like an ACK timeout

// The values of rdma_cm_event_type.
enum class EventType : std::uint8_t {
  kAddressResolved = 0,
  kAddressError = 1,
  kRouteResolved = 2,
  kConnectRequest = 4,
  kConnectResponse = 5,
  kUnreachable = 7,
  kRejected = 8,
  kEstablished = 9,
  kDisconnected = 10,
  kMulticastJoin = 12,
  kTimewaitExit = 15,
};

// An rdma_cm_id.
struct Id {
  enum class State : std::uint8_t {
    kIdle,
    kBound,
    kListening,
    kAddressResolved,
    kRouteResolved,
    kRequestSent,
    kRequestReceived,
    kReplySent,
    kReplyReceived,
    kEstablished,
    kDreqSent,
    kDreqReceived,
    kTimewait,
    kOver,
  };

  std::uint32_t number = 0;  // also its communication ID
  Channel* channel = nullptr;
  std::uint16_t port_space = 0;
  fabric::Service service = fabric::Service::kRc;
  std::uint64_t user_handle = 0;  // a passive one has none until it is accepted
  std::uint32_t events_reported = 0;
  std::map<std::uint32_t, std::uint32_t> memberships{};  // to the events that each has reported
  State state = State::kIdle;

  Endpoint local{};
  std::optional<Endpoint> remote{};
  bool passive = false;
  bool reuses_address = false;
  bool one_family = false;
  nic::Nic* nic = nullptr;
  nic::Path path{};
  std::uint8_t mtu = 0;  // an ibv_mtu, once there is a route

  std::uint32_t remote_id = 0;
  std::uint32_t remote_qp = 0;
  std::uint32_t send_psn = 0;
  std::uint32_t receive_psn = 0;
  std::uint8_t responder_resources = 0;
  std::uint8_t initiator_depth = 0;
  std::uint8_t retry_count = 0;
  std::uint8_t rnr_retry = 0;
  std::uint8_t ack_timeout = kPacketLifetime + 2;

  std::uint64_t transaction = 0;
  Mad last_sent{};
  std::uint8_t retries_left = 0;
  Time deadline = kNever;

  bool is_datagram() const { return service == fabric::Service::kUd; }
};

ib_uverbs_ah_attr address_vector(const nic::Path& path);

class Manager final : nic::ManagementAgent, sim::Component {
 public:
  // While `loose` holds, the clock does not wait for a server that is about to listen, and so a request does.
  Manager(machine::Cluster& cluster, const bool& loose);
  ~Manager() override;

  // manager.cpp: identifiers, ports and addresses.
  Id& create(Channel& channel, std::uint16_t port_space, fabric::Service service);
  Id& get(std::uint32_t number);
  void close(const Channel& channel);
  std::uint32_t index_of(const nic::Nic& nic) const { return nic.id() % cluster_.host().nics; }
  void bind(Id& id, Endpoint local);
  void listen(Id& id);
  void resolve_address(Id& id, const Endpoint& local, Endpoint remote);
  void resolve_route(Id& id);
  std::uint32_t join(Id& id, const Endpoint& group, std::uint64_t user_handle);
  // Returns how many events the membership has reported.
  std::uint32_t leave(const Channel& channel, std::uint32_t membership);

  // protocol.cpp: connections.
  void connect(Id& id, const rdma_ucm_conn_param& parameters);
  void accept(Id& id, const rdma_ucm_conn_param& parameters);
  void reject(Id& id, std::uint16_t reason, std::span<const std::uint8_t> data);
  void disconnect(Id& id);
  void notify_established(Id& id);
  void destroy(Id& id);

 private:
  struct Unheard {
    nic::Nic* nic;
    fabric::Route route;
    Mad mad;
    Time patience;
  };

  std::uint32_t host_of(const nic::Nic& nic) const { return nic.id() / cluster_.host().nics; }
  nic::Nic* owner_of(const nic::Gid& address);
  bool port_is_taken(const Id& id, const Endpoint& local, bool to_listen) const;
  Id* find_listener(std::optional<std::uint32_t> host, std::uint16_t port_space, const Endpoint& wanted);
  static void aim(Id& id, fabric::HostId peer, bool ipv4);
  static void raise(Id& id, EventType type, int status = 0, rdma_ucm_event_resp fields = {});

  void received(nic::Nic& nic, const fabric::Route& route,
                std::span<const std::byte, nic::kMadBytes> datagram) override;
  void receive_request(nic::Nic& nic, const fabric::Route& route, Mad mad, Time patience);
  void offer_again(std::uint64_t number);
  void receive_answer(Id& id, Message message, const Bits& in);
  void receive_reply(Id& id, const Bits& in);
  void send(Id& id, const Mad& mad, Id::State next);
  void set_timer(Id& id, unsigned exponent);
  void timer_fired(std::uint64_t number);

  machine::Cluster& cluster_;
  const bool& loose_;
  std::map<std::uint32_t, Id> ids_;
  std::map<std::uint64_t, Unheard> unheard_;
  std::uint32_t next_number_ = 1;
  sim::Callback<Manager, &Manager::timer_fired> timer_{*this};
  sim::Callback<Manager, &Manager::offer_again> offer_{*this};
};

}  // namespace verbatim::kernel::cm
