// The kernel's RDMA connection manager (CM). One Manager serves all emulated hosts. It connects them by
// sending management datagrams (MADs) from QP 1 over the emulated fabric, so a connection takes simulated
// time, appears in a packet capture, and fails when the fabric does. A Channel calls the public functions,
// which throw nic::CommandError on failure. An id is an rdma_cm_id (id.hpp).
#pragma once

#include <rdma/rdma_user_cm.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>

#include "emu/kernel/cm/id.hpp"
#include "emu/machine/cluster.hpp"

namespace verbatim::kernel::cm {

class Manager final : nic::ManagementAgent, sim::Component {
 public:
  // `is_free_running` is true while the simulated clock advances without waiting for the processes. A request
  // may then arrive before a slow server has called rdma_listen, so it waits for a listener for a while.
  Manager(machine::Cluster& cluster, const bool& is_free_running);
  ~Manager() override;

  // manager.cpp defines the functions for ids, ports, addresses and multicast groups.
  Id& create_id(Channel& channel, std::uint16_t port_space, fabric::Service service);
  Id& get_id(std::uint32_t number);
  void destroy_ids_of(const Channel& channel);
  std::uint32_t index_in_host(const nic::Nic& nic) const { return nic.id() % cluster_.host_spec().nics; }
  void bind(Id& id, Endpoint local);
  void listen(Id& id);
  void resolve_address(Id& id, const Endpoint& local, Endpoint remote);
  void resolve_route(Id& id);
  // Returns the number of the new membership.
  std::uint32_t join_multicast(Id& id, const Endpoint& group, std::uint64_t user_handle);
  // Returns how many events the membership has reported.
  std::uint32_t leave_multicast(const Channel& channel, std::uint32_t membership);

  // connections.cpp defines the functions that exchange messages with a peer.
  void connect(Id& id, const rdma_ucm_conn_param& parameters);
  void accept(Id& id, const rdma_ucm_conn_param& parameters);
  void reject(Id& id, std::uint16_t reason, std::span<const std::uint8_t> private_data);
  void disconnect(Id& id);
  void notify_established(Id& id);
  void destroy_id(Id& id);

 private:
  // A connection request that has arrived, and how much longer it may wait for a listener.
  struct IncomingRequest {
    nic::Nic* nic;
    fabric::Route route;
    Mad mad;
    Time wait_left;
  };

  std::uint32_t host_of(const nic::Nic& nic) const { return nic.id() / cluster_.host_spec().nics; }
  // Returns null if no NIC has that address at present.
  nic::Nic* find_nic(const nic::Gid& address);
  // Without a `host`, this searches all hosts.
  Id* find_listener(std::optional<std::uint32_t> host, std::uint16_t port_space, const Endpoint& destination);
  bool is_port_taken(const Id& id, const Endpoint& local, bool may_share) const;
  std::uint16_t choose_ephemeral_port(const Id& id, Endpoint local);
  std::uint32_t host_for_loopback(const Id& id, const Endpoint& destination);
  // Points the id's path at another NIC. A fabric::HostId numbers a NIC in the cluster, not a host.
  static void set_path(Id& id, fabric::HostId peer_nic, bool is_ipv4);
  static void report_event(Id& id, EventType type, int status = 0, rdma_ucm_event_resp response = {});

  // The NICs call this for each MAD that arrives.
  void received(nic::Nic& nic, const fabric::Route& route,
                std::span<const std::byte, nic::kMadBytes> datagram) override;
  Id* find_addressee(const nic::Nic& nic, const fabric::Route& route, const BitView& message);
  void handle_new_request(IncomingRequest request);
  void retry_waiting_request(std::uint64_t key);
  void handle_message(Id& id, const BitView& message);
  void handle_repeated_request(Id& id);
  void handle_reply(Id& id, const BitView& message);
  void handle_dreq(Id& id, const BitView& message);
  void handle_drep(Id& id);

  void send_and_enter(Id& id, const Mad& mad, IdState next);
  void start_timer(Id& id, unsigned timeout_exponent);
  void handle_timeout(std::uint64_t id_number);

  machine::Cluster& cluster_;
  const bool& is_free_running_;
  std::map<std::uint32_t, Id> ids_;
  std::map<std::uint64_t, IncomingRequest> waiting_requests_;
  std::uint32_t next_number_ = 1;  // for ids, multicast memberships and waiting requests alike
  sim::Callback<Manager, &Manager::handle_timeout> timeout_callback_{*this};
  sim::Callback<Manager, &Manager::retry_waiting_request> retry_callback_{*this};
};

}  // namespace verbatim::kernel::cm
