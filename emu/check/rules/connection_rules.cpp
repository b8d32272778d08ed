#include "emu/check/rules/connection_rules.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>

namespace verbatim::check {
namespace {

using nic::QpState;
using nic::QueuePair;
using nic::Syndrome;

std::string describe_destination(const QueuePair& qp) {
  const nic::Path& path = qp.attributes().path;
  if (qp.nic().is_infiniband()) return fmt::format("LID {}", path.remote_lid);
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(AF_INET6, path.remote_gid.data(), text.data(), text.size());
}

std::string describe_gid_type(const fabric::Route& route) {
  return fmt::format("RoCEv{} with {} address", has_ip(route.framing) ? 2 : 1,
                     route.is_ipv4 ? "an IPv4" : "a link-local");
}

bool has_source_gid(const QueuePair& qp) {
  return static_cast<bool>(qp.nic().gids().at(qp.attributes().path.gid_index));
}

std::string remedy_for_missing_route(const QueuePair& qp) {
  const nic::Path& path = qp.attributes().path;
  if (!has_source_gid(qp)) {
    return fmt::format(
        "the source GID is no longer at index {} of the GID table. Look it up again, and reconnect",
        path.gid_index);
  }
  if (!qp.nic().is_infiniband() && qp.route().is_ipv4 != nic::is_ipv4(path.remote_gid)) {
    return fmt::format(
        "the source GID at index {} is {}, and cannot reach that kind of address. Use the same GID index at "
        "both ends",
        path.gid_index, describe_gid_type(qp.route()));
  }
  return "no port has that address. Get the address from the peer itself, and connect to that";
}

// Whether the QP sends through the fabric on a priority without PFC, although another priority has PFC.
bool uses_lossy_priority(const QueuePair& qp) {
  const fabric::Route& route = qp.route();
  const unsigned lossless_priorities = qp.nic().spec().lossless_priorities;
  const bool is_lossless = (lossless_priorities >> route.priority & 1U) != 0;
  return !qp.nic().is_infiniband() && lossless_priorities != 0 && !is_lossless &&
         route.destination != route.source;
}

void check_route(Ledger& ledger, const TrackedQp& queue, const Site& site) {
  const QueuePair& qp = *queue.qp;
  const fabric::Route& route = qp.route();
  // A destination that is neither an emulated NIC nor a multicast group means that no route was found.
  if (route.destination >= ledger.nic_count && !fabric::is_group(route.destination)) {
    // If the QP has lost its source GID, the program is not at fault and may recover, so the finding is then
    // only a warning.
    ledger.report(warning_if(rule::kUnroutableGid, !has_source_gid(qp)), site, [&] {
      return FindingText{
          .action = fmt::format("sends on QP {:#x} to {}, but there is no route to that address",
                                queue.number, describe_destination(qp)),
          .remedy = remedy_for_missing_route(qp)};
    });
  } else if (uses_lossy_priority(qp)) {
    ledger.report(rule::kLossyClass, site, [&] {
      constexpr unsigned kEcnBits = 2;
      const unsigned dscp = qp.attributes().path.traffic_class >> kEcnBits;
      return FindingText{
          .action =
              fmt::format("sends on QP {:#x} with DSCP {}, which maps to priority {}, and that priority has "
                          "no PFC",
                          queue.number, dscp, route.priority),
          .remedy =
              fmt::format("switches will drop these packets under congestion. Give the QP a traffic class "
                          "that maps to priority {}. A QP created through DEVX does not inherit the host's "
                          "default traffic class",
                          std::countr_zero(qp.nic().spec().lossless_priorities))};
    });
  }
}

void compare_attributes(Ledger& ledger, const TrackedQp& queue, const TrackedQp& peer, const Site& site) {
  const QueuePair& local = *queue.qp;
  const QueuePair& remote = *peer.qp;
  const auto report_mismatch = [&](const Rule& rule, const std::string& local_value,
                                   const std::string& remote_value, const char* remedy) {
    ledger.report(rule, site, [&] {
      return FindingText{.action = fmt::format("sends on QP {:#x} with {}, but its peer, {}, {}",
                                               queue.number, local_value, describe_qp(peer), remote_value),
                         .remedy = remedy};
    });
  };
  const std::uint32_t path_mtu = local.attributes().mtu;
  if (path_mtu != remote.attributes().mtu) {
    report_mismatch(
        rule::kMtuMismatch, fmt::format("path MTU {}", path_mtu),
        fmt::format("has path MTU {}", remote.attributes().mtu),
        "any message longer than the smaller MTU fails. Give both ends the smaller of their ports' MTUs");
  } else if (path_mtu > remote.nic().spec().mtu) {
    report_mismatch(rule::kMtuMismatch, fmt::format("path MTU {}", path_mtu),
                    fmt::format("is on a port with MTU {}", remote.nic().spec().mtu),
                    "the port drops larger packets. Give both ends the smaller of their ports' MTUs");
  }
  if (local.is_reliable() && local.attributes().send_psn != remote.attributes().receive_psn) {
    report_mismatch(
        rule::kPsnMismatch, fmt::format("a starting PSN of {}", local.attributes().send_psn.value()),
        fmt::format("expects {}", remote.attributes().receive_psn.value()),
        "the peer treats the packets as duplicates or as out of sequence. Set each end's rq_psn to "
        "the other end's sq_psn");
  }
  if (!local.nic().is_infiniband() && local.route().framing != remote.route().framing) {
    report_mismatch(rule::kUnroutableGid, describe_gid_type(local.route()),
                    "uses " + describe_gid_type(remote.route()),
                    "each end drops the other's packets. Use the same GID type at both ends");
  }
}

}  // namespace

std::string describe_qp(const TrackedQp& queue) {
  return fmt::format("QP {:#x} of rank {}", queue.number, queue.process->rank);
}

void check_connection(Ledger& ledger, TrackedQp& queue, const Site& site) {
  if (queue.qp->is_connectionless()) return;
  // The route is checked again if it changes, as it does when the source GID is removed.
  const fabric::HostId destination = queue.qp->route().destination;
  if (queue.checked_destination != destination) {
    queue.checked_destination = destination;
    check_route(ledger, queue, site);
  }
  if (queue.are_attributes_checked) return;
  const TrackedQp* peer = ledger.peer_of(*queue.qp);
  const bool is_peer_ready =
      peer != nullptr && peer->qp != nullptr && peer->qp->state() >= QpState::kReadyToReceive;
  if (!is_peer_ready || ledger.peer_of(*peer->qp) != &queue) return;
  queue.are_attributes_checked = true;
  compare_attributes(ledger, queue, *peer, site);
}

void check_key_byte_order(Ledger& ledger, const TrackedQp& queue, const Message& message, Syndrome syndrome) {
  const bool is_rkey = syndrome == Syndrome::kRemoteAccess;
  if (!is_rkey && syndrome != Syndrome::kLocalProtection) return;
  const TrackedQp* owner = is_rkey ? ledger.peer_of(*queue.qp) : &queue;
  if (owner == nullptr || owner->qp == nullptr) return;
  const std::uint32_t key = is_rkey ? message.rkey : message.first_segment.key;
  const std::uint32_t swapped_key = __builtin_bswap32(key);
  const nic::MemoryKeys& keys = owner->qp->nic().keys();
  if (keys.find(key) != nullptr || keys.find(swapped_key) == nullptr) return;
  ledger.report(rule::kSwappedKey, message.site, [&] {
    return FindingText{
        .action = fmt::format("posts {} {:#x}, which is valid only with its bytes swapped, as {:#x}",
                              is_rkey ? "rkey" : "lkey", key, swapped_key),
        .details = {"the request is " + ledger.describe(message)},
        .remedy =
            "keys in a WQE are big-endian. Swap the bytes exactly once, either on the host or in the kernel"};
  });
}

}  // namespace verbatim::check
