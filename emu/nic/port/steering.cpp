#include "emu/nic/port/steering.hpp"

#include <algorithm>
#include <cerrno>

#include "emu/nic/nic.hpp"

namespace verbatim::nic {

using fabric::Packet;
using fabric::RdmaHeaders;

// A packet that is for nobody is dropped silently, as on hardware.
void ReceiveSteering::deliver(const Packet& packet) {
  const RdmaHeaders* headers = std::get_if<RdmaHeaders>(&packet.body);
  if (headers == nullptr) return;
  if (packet.route.destination != nic_.id()) return deliver_to_group(packet);
  QueuePair* qp = nic_.find_qp(headers->destination_qp);
  if (qp == nullptr) return deliver_to_management_agent(packet);
  if (qp->is_dc_target()) return deliver_to_dc_target(*qp, packet);
  qp->receive(packet);
}

void ReceiveSteering::deliver_to_group(const Packet& packet) {
  const RdmaHeaders& headers = packet.rdma();
  if (headers.destination_qp != kMulticastQp) return;
  for (const std::uint32_t member : group_members_[packet.route.destination]) {
    QueuePair& qp = *nic_.find_qp(member);
    const bool is_sender =
        !packet.is_reduced && packet.route.source == nic_.id() && headers.source_qp == member;
    if (!is_sender || !qp.spec().ignores_own_multicast) qp.receive(packet);
  }
}

void ReceiveSteering::deliver_to_management_agent(const Packet& packet) {
  const RdmaHeaders& headers = packet.rdma();
  const bool is_mad = headers.destination_qp == kManagementQp && headers.qkey == kManagementQkey &&
                      packet.payload_bytes == kMadBytes && packet.payload != nullptr;
  if (is_mad && management_agent_ != nullptr)
    management_agent_->received(nic_, packet.route, std::span(*packet.payload).first<kMadBytes>());
}

// A DC target answers each initiator through a hidden QP, which software never sees. An initiator numbers its
// connections upwards from 1. So a higher number starts a new connection, and a lower one marks a stale
// packet.
[[gnu::noinline]] void ReceiveSteering::deliver_to_dc_target(const QueuePair& target, const Packet& packet) {
  const RdmaHeaders& headers = packet.rdma();
  const std::uint32_t connection = headers.dc.connection;
  if (const bool is_from_initiator = connection != 0; !is_from_initiator || !target.is_receiving()) return;
  DcResponder& responder = dc_responders_[{
      .target = target.number(), .initiator_host = packet.route.source, .initiator_qp = headers.source_qp}];
  if (responder.qp == 0) {
    QpSpec spec = target.spec();
    spec.dc_target = target.number();
    spec.events = nullptr;
    responder.qp = nic_.add_hidden_qp(spec);
  }
  if (connection > responder.connection) {
    responder.connection = connection;
    nic_.find_qp(responder.qp)->fail();  // this gives back the receive WQE of a message that was cut off
    nic_.modify_qp(responder.qp, QpState::kReset, {});
    nic_.find_qp(responder.qp)->accept_dc_connection(target, packet);
    ++nic_.hardware_counters().rx_dct_connect;
  }
  if (connection == responder.connection) nic_.find_qp(responder.qp)->receive(packet);
}

void ReceiveSteering::remove_dc_responders(std::uint32_t target) {
  const auto first = dc_responders_.lower_bound({.target = target});
  const auto end = dc_responders_.lower_bound({.target = target + 1});
  for (auto entry = first; entry != end; ++entry) nic_.remove_hidden_qp(entry->second.qp);
  dc_responders_.erase(first, end);
}

void ReceiveSteering::join_group(std::uint32_t qp, fabric::HostId group) {
  std::set<std::uint32_t>& members = group_members_[group];
  require(members.size() < kMaxQpsInGroup || members.contains(qp), ENOMEM, "the group is full");
  members.insert(qp);
  nic_.groups().members(group).insert(nic_.id());
}

void ReceiveSteering::leave_group(std::uint32_t qp, fabric::HostId group) {
  std::set<std::uint32_t>& members = group_members_[group];
  members.erase(qp);
  if (members.empty()) nic_.groups().members(group).erase(nic_.id());
}

void ReceiveSteering::leave_all_groups(std::uint32_t qp) {
  for (const auto& [group, members] : group_members_) leave_group(qp, group);
}

bool ReceiveSteering::is_in_group(std::uint32_t qp, fabric::HostId group) const {
  const auto found = group_members_.find(group);
  return found != group_members_.end() && found->second.contains(qp);
}

bool ReceiveSteering::is_in_any_group(std::uint32_t qp) const {
  return std::ranges::any_of(group_members_, [&](const auto& entry) { return entry.second.contains(qp); });
}

}  // namespace verbatim::nic
