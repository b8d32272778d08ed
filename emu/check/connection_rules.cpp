#include "emu/check/connection_rules.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>

namespace verbatim::check {
namespace {

using nic::QpState;
using nic::QueuePair;
using nic::Syndrome;

std::string show(const nic::Gid& gid) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(AF_INET6, gid.data(), text.data(), text.size());
}

std::string framing_of(const fabric::Route& route) {
  return fmt::format("RoCEv{} with {} address", has_ip(route.framing) ? 2 : 1,
                     route.ipv4 ? "an IPv4" : "a link-local");
}

std::string name_of(const Queue& queue) {
  return fmt::format("QP {:#x} of rank {}", queue.number, queue.process->rank);
}

void check_route(Ledger& ledger, const Queue& queue, const Site& site) {
  const QueuePair& qp = *queue.qp;
  const nic::Path& path = qp.attributes().path;
  const fabric::Route& route = qp.route();
  const nic::NicSpec& spec = qp.nic().spec();
  if (route.destination >= ledger.nics && !fabric::is_group(route.destination)) {
    // A program cannot help losing its GID, and may recover.
    ledger.report(as_warning(rule::kUnroutableGid, !qp.nic().gids().at(path.gid_index)), site, {}, [&] {
      std::string why = "no port has that address. Exchange the peer's own, and connect with it";
      if (!qp.nic().is_infiniband() && route.ipv4 != nic::is_ipv4(path.remote_gid))
        why = fmt::format(
            "the source, GID {}, is {}, which cannot reach it. Use the same GID index at both ends",
            path.gid_index, framing_of(route));
      if (!qp.nic().gids().at(path.gid_index))
        why = fmt::format("the source's GID has left index {}. Look it up again, and connect again",
                          path.gid_index);
      return Lines{fmt::format("sends on QP {:#x} to {}, and no route leads there", queue.number,
                               qp.nic().is_infiniband() ? fmt::format("LID {}", path.remote_lid)
                                                        : show(path.remote_gid)),
                   why};
    });
  } else if (!qp.nic().is_infiniband() && spec.lossless != 0 && (spec.lossless >> route.priority & 1U) == 0 &&
             route.destination != route.source) {
    ledger.report(rule::kLossyClass, site, {}, [&] {
      return Lines{fmt::format("sends on QP {:#x} with DSCP {}, on priority {}, which has no PFC",
                               queue.number, path.traffic_class >> 2, route.priority),
                   fmt::format("congestion will drop its packets. Set the QP's traffic class for priority "
                               "{}; a QP made through DEVX does not get the host's default",
                               std::countr_zero(spec.lossless))};
    });
  }
}

void check_ends(Ledger& ledger, const Queue& queue, const Queue& peer, const Site& site) {
  const QueuePair& ours = *queue.qp;
  const QueuePair& theirs = *peer.qp;
  const auto disagree = [&](const Rule& rule, const std::string& here, const std::string& there,
                            const char* remedy) {
    ledger.report(rule, site, {}, [&] {
      return Lines{fmt::format("sends on QP {:#x} with {}, but its peer, {}, has {}", queue.number, here,
                               name_of(peer), there),
                   remedy};
    });
  };
  if (ours.attributes().mtu != theirs.attributes().mtu)
    disagree(rule::kMtuMismatch, fmt::format("path MTU {}", ours.attributes().mtu),
             std::to_string(theirs.attributes().mtu),
             "a message of more than the smaller one fails. Give both ends the smaller of their ports' MTUs");
  if (const std::uint32_t port = theirs.nic().spec().mtu;
      ours.attributes().mtu == theirs.attributes().mtu && ours.attributes().mtu > port)
    disagree(rule::kMtuMismatch, fmt::format("path MTU {}", ours.attributes().mtu),
             fmt::format("a port of MTU {}", port),
             "larger packets are dropped. Give both ends the smaller of their ports' MTUs");
  if (ours.is_reliable() && ours.attributes().send_psn != theirs.attributes().receive_psn)
    disagree(rule::kPsnMismatch, fmt::format("a first PSN of {}", ours.attributes().send_psn.value()),
             fmt::format("been told to expect {}", theirs.attributes().receive_psn.value()),
             "its packets are taken for duplicates, or for early ones. Set each end's rq_psn to the other's "
             "sq_psn");
  if (!ours.nic().is_infiniband() && ours.route().framing != theirs.route().framing)
    disagree(rule::kUnroutableGid, framing_of(ours.route()), framing_of(theirs.route()),
             "each drops the other's packets. Use the same kind of GID at both ends");
}

// Why a key does not allow an access, or nothing if it does.
std::string refusal(const QueuePair& qp, std::uint32_t key, memory::Address address, std::uint32_t length,
                    std::uint8_t access) {
  const nic::MemorySpec* region = qp.nic().keys().find(key);
  if (region == nullptr)
    return fmt::format("key {:#x} names no memory: it is wrong, or was deregistered", key);
  if (region->pd != qp.spec().pd) return fmt::format("key {:#x} belongs to another protection domain", key);
  if (address - region->iova > region->length || length > region->length - (address - region->iova))
    return fmt::format("key {:#x} covers {} bytes from {:#x}, and this is {} bytes at offset {}", key,
                       region->length, region->iova, length,
                       static_cast<std::int64_t>(address - region->iova));
  return (access & ~region->access) != 0
             ? fmt::format("key {:#x} was registered without the right to this operation", key)
             : "";
}

std::uint8_t remote_access(nic::WqeOpcode opcode) {
  if (is_atomic(opcode)) return nic::kRemoteAtomic;
  return opcode == nic::WqeOpcode::kRead ? nic::kRemoteRead : nic::kRemoteWrite;
}

std::string state_of_peer(const Ledger& ledger, const Queue& queue, const Queue* peer) {
  if (peer == nullptr)
    return queue.qp->route().destination < ledger.nics && !ledger.has_guests
               ? fmt::format("the NIC that it sends to has no QP {:#x}, and has had none lately",
                             queue.qp->attributes().remote_qp)
               : "";
  const std::string name = "its peer, " + name_of(*peer) + ", ";
  const auto ago = [&](Time time) {
    return fmt::format("{:.1f} us before this", nanoseconds(ledger.now() - time) / 1e3);
  };
  if (peer->qp == nullptr)
    return name + "was destroyed " + ago(peer->ended_at) +
           ". Wait for all completions, and for the peer, before closing";
  if (peer->qp->state() == QpState::kError)
    return name + "is in the error state, and answers nothing" +
           (peer->failure
                ? fmt::format(": it failed with {} {}", nic::name(peer->failure->completion.syndrome),
                              ago(peer->failure->time))
                : "");
  if (peer->qp->state() < QpState::kReadyToReceive)
    return name + "is not ready to receive: it was reset, or never connected";
  if (!peer->qp->is_connectionless() && ledger.peer_of(*peer->qp) != &queue)
    return name + fmt::format("is connected to another QP, {:#x}", peer->qp->attributes().remote_qp);
  return "";
}

}  // namespace

void check_connection(Ledger& ledger, Queue& queue, const Site& site) {
  if (queue.qp->is_connectionless()) return;
  // A route may be lost later, when its GID goes.
  if (const fabric::HostId to = queue.qp->route().destination; std::exchange(queue.checked_route, to) != to)
    check_route(ledger, queue, site);
  const Queue* peer = queue.ends_checked ? nullptr : ledger.peer_of(*queue.qp);
  if (peer == nullptr || peer->qp == nullptr || peer->qp->state() < QpState::kReadyToReceive ||
      ledger.peer_of(*peer->qp) != &queue)
    return;
  queue.ends_checked = true;
  check_ends(ledger, queue, *peer, site);
}

void check_keys(Ledger& ledger, const Queue& queue, const Message& message, Syndrome syndrome) {
  const bool remote = syndrome == Syndrome::kRemoteAccess;
  const Queue* owner = remote ? ledger.peer_of(*queue.qp) : &queue;
  if ((!remote && syndrome != Syndrome::kLocalProtection) || owner == nullptr || owner->qp == nullptr) return;
  const std::uint32_t key = remote ? message.rkey : message.local.key;
  const nic::MemoryKeys& keys = owner->qp->nic().keys();
  if (keys.find(key) != nullptr || keys.find(__builtin_bswap32(key)) == nullptr) return;
  ledger.report(rule::kSwappedKey, message.site, {}, [&] {
    return Lines{fmt::format("posts {} {:#x}, which is valid only with its bytes swapped, as {:#x}",
                             remote ? "rkey" : "lkey", key, __builtin_bswap32(key)),
                 "that is " + ledger.describe(message),
                 "a WQE holds keys big-endian. Swap them exactly once, on the host or in the kernel"};
  });
}

void trace_error(const Ledger& ledger, const Queue& queue, Finding& finding) {
  if (!queue.failure || !queue.failure->message || queue.qp == nullptr) return;
  const Message& message = *queue.failure->message;
  const Syndrome syndrome = queue.failure->completion.syndrome;
  const Queue* peer = ledger.peer_of(*queue.qp);
  ledger.sites.place(finding, message.site);
  finding.related.insert(finding.related.begin(), "that is " + ledger.describe(message));
  std::string cause;
  if (syndrome == Syndrome::kRetriesExceeded) cause = state_of_peer(ledger, queue, peer);
  if (syndrome == Syndrome::kLocalProtection && !message.local.is_inline)
    cause = refusal(*queue.qp, message.local.key, message.local.address, message.local.length,
                    awaits_response(message.opcode) ? nic::kLocalWrite : nic::kLocalRead);
  if (syndrome == Syndrome::kRemoteAccess && peer != nullptr && peer->qp != nullptr &&
      !is_send(message.opcode))
    cause = refusal(*peer->qp, message.rkey, message.remote_address, message.length,
                    remote_access(message.opcode));
  if (syndrome == Syndrome::kRnrRetriesExceeded)
    cause = fmt::format("rnr_retry is {}. Post the receive first, or raise it; 7 tries for ever",
                        queue.qp->attributes().rnr_retry);
  if (!cause.empty()) finding.related.push_back(cause);
}

}  // namespace verbatim::check
