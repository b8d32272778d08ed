// Receive steering: decides who gets a packet that the NIC has accepted. That is usually the QP that the
// packet names. It can also be the QPs of a multicast group, the Linux kernel's management agent, or a hidden
// QP, through which a DC target answers one initiator and which software never sees.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>

#include "emu/fabric/packet/packet.hpp"
#include "emu/fabric/routing/groups.hpp"

namespace verbatim::nic {

class Nic;
class QueuePair;

// Management datagrams (MADs), such as those of the connection manager, go to QP 1.
inline constexpr std::size_t kMadBytes = 256;
inline constexpr std::uint32_t kManagementQp = 1;
inline constexpr std::uint32_t kManagementQkey = 0x80010000;

// The Linux kernel's end of QP 1.
class ManagementAgent {
 public:
  virtual ~ManagementAgent() = default;
  virtual void received(Nic& nic, const fabric::Route& route,
                        std::span<const std::byte, kMadBytes> datagram) = 0;
};

class ReceiveSteering {
 public:
  explicit ReceiveSteering(Nic& nic) : nic_(nic) {}

  void deliver(const fabric::Packet& packet);

  void set_management_agent(ManagementAgent* agent) { management_agent_ = agent; }
  void join_group(std::uint32_t qp, fabric::HostId group);
  void leave_group(std::uint32_t qp, fabric::HostId group);
  bool is_in_group(std::uint32_t qp, fabric::HostId group) const;
  bool is_in_any_group(std::uint32_t qp) const;
  void leave_all_groups(std::uint32_t qp);
  // Destroys the hidden QPs of a DC target. Does nothing for any other QP.
  void remove_dc_responders(std::uint32_t target);

 private:
  // A DC target answers each initiator through a QP that software never sees. That QP is made for the
  // initiator's first request, and is reset for each new connection.
  struct DcResponderKey {
    std::uint32_t target;
    fabric::HostId initiator_host = 0;
    std::uint32_t initiator_qp = 0;
    auto operator<=>(const DcResponderKey&) const = default;
  };
  struct DcResponder {
    std::uint32_t qp = 0;
    std::uint32_t connection = 0;
  };

  void deliver_to_group(const fabric::Packet& packet);
  void deliver_to_management_agent(const fabric::Packet& packet);
  void deliver_to_dc_target(const QueuePair& target, const fabric::Packet& packet);

  Nic& nic_;
  ManagementAgent* management_agent_ = nullptr;
  std::map<fabric::HostId, std::set<std::uint32_t>> group_members_;  // the QPs of this NIC, by group
  std::map<DcResponderKey, DcResponder> dc_responders_;
};

}  // namespace verbatim::nic
