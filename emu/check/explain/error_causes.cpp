// Finds the cause of an error completion, from the failed WQE's keys and the state of the peer's QP.
#include <fmt/core.h>

#include "emu/check/rules/connection_rules.hpp"

namespace verbatim::check {
namespace {

using nic::QpState;
using nic::Syndrome;

// Says why a key does not allow an access. The result is empty if the key allows it.
std::string explain_key_violation(const nic::QueuePair& qp, std::uint32_t key, memory::Address address,
                                  std::uint32_t length, std::uint8_t access) {
  const nic::MemorySpec* region = qp.nic().keys().find(key);
  if (region == nullptr)
    return fmt::format("no memory region has key {:#x}. The key is wrong, or its region was deregistered",
                       key);
  if (region->pd != qp.spec().pd) return fmt::format("key {:#x} belongs to another protection domain", key);
  // For an address below the region, the offset wraps around and so exceeds the length.
  const std::uint64_t offset = address - region->iova;
  if (offset > region->length || length > region->length - offset) {
    return fmt::format("key {:#x} covers {} bytes from {:#x}, but the access is {} bytes at offset {}", key,
                       region->length, region->iova, length, static_cast<std::int64_t>(offset));
  }
  if ((access & ~region->access) != 0)
    return fmt::format("key {:#x} was registered without the access flag that this operation needs", key);
  return "";
}

std::uint8_t required_remote_access(nic::WqeOpcode opcode) {
  if (is_atomic(opcode)) return nic::kRemoteAtomic;
  return opcode == nic::WqeOpcode::kRead ? nic::kRemoteRead : nic::kRemoteWrite;
}

// Says why the peer's QP did not respond. The result is empty if nothing is known to be wrong with it.
std::string explain_silent_peer(const Ledger& ledger, const TrackedQp& queue, const TrackedQp* peer) {
  if (peer == nullptr) {
    // The checker knows only the QPs of emulated NICs, and not those of virtual machines on the fabric.
    if (queue.qp->route().destination >= ledger.nic_count || ledger.has_guests) return "";
    return fmt::format("the destination NIC has no QP {:#x}, and has not had one recently",
                       queue.qp->attributes().remote_qp);
  }
  const std::string subject = fmt::format("the peer, {},", describe_qp(*peer));
  const auto how_long_ago = [&](Time time) {
    return fmt::format("{:.1f} us earlier", nanoseconds(ledger.now() - time) / 1e3);
  };
  if (peer->qp == nullptr) {
    return fmt::format(
        "{} was destroyed {}. Before destroying a QP, wait for its completions and for the other end",
        subject, how_long_ago(peer->destroyed_at));
  }
  if (peer->qp->state() == QpState::kError) {
    std::string text = subject + " is in the error state and does not respond";
    if (peer->failure) {
      text += fmt::format(". It failed with {} {}", nic::name(peer->failure->completion.syndrome),
                          how_long_ago(peer->failure->time));
    }
    return text;
  }
  if (peer->qp->state() < QpState::kReadyToReceive)
    return subject + " is not ready to receive. It was reset, or was never connected";
  if (!peer->qp->is_connectionless() && ledger.peer_of(*peer->qp) != &queue)
    return fmt::format("{} is connected to another QP, {:#x}", subject, peer->qp->attributes().remote_qp);
  return "";
}

std::string find_error_cause(const Ledger& ledger, const TrackedQp& queue, const Message& message) {
  const TrackedQp* peer = ledger.peer_of(*queue.qp);
  const nic::Segment& segment = message.first_segment;
  switch (queue.failure->completion.syndrome) {
    case Syndrome::kRetriesExceeded: return explain_silent_peer(ledger, queue, peer);
    case Syndrome::kLocalProtection:
      if (segment.is_inline) return "";
      return explain_key_violation(*queue.qp, segment.key, segment.address, segment.length,
                                   awaits_response(message.opcode) ? nic::kLocalWrite : nic::kLocalRead);
    case Syndrome::kRemoteAccess:
      if (peer == nullptr || peer->qp == nullptr || is_send(message.opcode)) return "";
      return explain_key_violation(*peer->qp, message.rkey, message.remote_address, message.length,
                                   required_remote_access(message.opcode));
    case Syndrome::kRnrRetriesExceeded:
      return fmt::format(
          "rnr_retry is {}. Post the receive before the send, or raise rnr_retry. A value of 7 retries "
          "forever",
          queue.qp->attributes().rnr_retry);
    default: return "";
  }
}

}  // namespace

void add_error_cause(const Ledger& ledger, const TrackedQp& queue, Finding& finding) {
  if (!queue.failure || !queue.failure->message || queue.qp == nullptr) return;
  const Message& message = *queue.failure->message;
  ledger.sites.set_location(finding, message.site);
  finding.related.insert(finding.related.begin(), "the request is " + ledger.describe(message));
  std::string cause = find_error_cause(ledger, queue, message);
  if (!cause.empty()) finding.related.push_back(std::move(cause));
}

}  // namespace verbatim::check
