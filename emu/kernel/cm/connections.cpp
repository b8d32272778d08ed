// The connection manager's state machine, from chapter 12 of the InfiniBand specification, volume 1. The
// timeouts and retry counts are Linux's.
//
//   To connect:                 active end --REQ--> passive end --REP--> active end --RTU--> passive end
//   To disconnect:              either end --DREQ--> other end --DREP--> first end; both then enter timewait
//   To find a datagram service: active end --SIDR_REQ--> passive end --SIDR_REP--> active end
#include <algorithm>
#include <cerrno>

#include "emu/kernel/cm/channel.hpp"
#include "emu/kernel/cm/manager.hpp"
#include "emu/kernel/cm/messages.hpp"

namespace verbatim::kernel::cm {
namespace {

using nic::require;

// Timeouts are exponents: n means 4.096 us * 2^n. Timewait lasts for four packet lifetimes.
constexpr unsigned kTimewaitExponent = kPacketLifetimeExponent + 2;
// In a free-running run, the simulated clock does not wait for the processes, so a request may arrive before
// a slow server has called rdma_listen. The request then waits this long for a listener. This is shorter than
// the response timeout, so the wait is over before the peer repeats its request.
constexpr Time kMaxWaitForListener = 4s;
constexpr Time kListenerRetryPeriod = 1ms;

void transmit(const Id& id, const Mad& mad) {
  id.nic->send_management_datagram(id.nic->route_for(id.path), std::as_bytes(std::span(mad)));
}

// Sends a message receipt acknowledgement (MRA), which tells the peer that its message has arrived and that
// the program has not answered it yet.
void ask_peer_to_wait(const Id& id) {
  if (!id.is_datagram()) transmit(id, make_mra(id));
}

void enter_and_stop_timer(Id& id, IdState next) {
  id.state = next;
  id.timer_deadline = kNever;
}

bool is_request(MessageType type) { return type == MessageType::kReq || type == MessageType::kSidrReq; }

}  // namespace

void Manager::start_timer(Id& id, unsigned timeout_exponent) {
  id.timer_deadline = now() + 4096ns * (std::int64_t{1} << timeout_exponent);
  schedule(id.timer_deadline, timeout_callback_, id.number);
}

void Manager::send_and_enter(Id& id, const Mad& mad, IdState next) {
  id.last_sent = mad;
  transmit(id, mad);
  enter_and_stop_timer(id, next);
  id.retries_left = kMaxCmRetries;
  const bool awaits_answer =
      next == IdState::kRequestSent || next == IdState::kReplySent || next == IdState::kDreqSent;
  if (awaits_answer) start_timer(id, kResponseTimeoutExponent);
  if (next == IdState::kTimewait) start_timer(id, kTimewaitExponent);
}

void Manager::handle_timeout(std::uint64_t id_number) {
  // A scheduled event cannot be cancelled, so the id may be gone, or its timer may have changed.
  const auto found = ids_.find(static_cast<std::uint32_t>(id_number));
  if (found == ids_.end() || found->second.timer_deadline != now()) return;
  Id& id = found->second;
  if (id.state == IdState::kTimewait) {
    id.state = IdState::kClosed;
    report_event(id, EventType::kTimewaitExit);
  } else if (id.retries_left > 0) {
    --id.retries_left;
    transmit(id, id.last_sent);
    start_timer(id, kResponseTimeoutExponent);
  } else {
    const EventType event =
        id.state == IdState::kDreqSent ? EventType::kDisconnected : EventType::kUnreachable;
    id.state = IdState::kClosed;
    report_event(id, event, -ETIMEDOUT);
  }
}

void Manager::connect(Id& id, const rdma_ucm_conn_param& parameters) {
  require(id.state == IdState::kRouteResolved, EINVAL, "the route has not been resolved");
  require(parameters.valid != 0, EINVAL, "the command has no connection parameters");
  id.transaction_id = random().next();
  id.responder_resources = parameters.responder_resources;
  id.initiator_depth = parameters.initiator_depth;
  id.retry_count = std::min(parameters.retry_count, kMaxQpRetryCount);
  send_and_enter(id, make_request(id, parameters), IdState::kRequestSent);
}

void Manager::accept(Id& id, const rdma_ucm_conn_param& parameters) {
  // On the active end, librdmacm sends this command without parameters to say that its QP is ready.
  if (parameters.valid == 0) {
    require(id.state == IdState::kReplyReceived, EINVAL, "there is no reply to confirm");
    return send_and_enter(id, make_message(MessageType::kRtu, id), IdState::kEstablished);
  }
  require(id.state == IdState::kRequestReceived, EINVAL, "there is no request to accept");
  const Mad reply = make_reply(id, parameters);
  if (id.is_datagram()) return send_and_enter(id, reply, IdState::kClosed);
  id.responder_resources = parameters.responder_resources;
  id.initiator_depth = parameters.initiator_depth;
  send_and_enter(id, reply, IdState::kReplySent);
}

void Manager::reject(Id& id, std::uint16_t reason, std::span<const std::uint8_t> private_data) {
  require(id.is_connecting(), EINVAL, "there is no connection attempt to reject");
  send_and_enter(id, make_rejection(id, reason, private_data), IdState::kClosed);
}

void Manager::disconnect(Id& id) {
  require(id.has_started_connecting() && !id.is_datagram(), EINVAL, "there is no connection");
  if (id.state == IdState::kDreqReceived) {
    send_and_enter(id, make_message(MessageType::kDrep, id), IdState::kTimewait);
  } else if (id.state == IdState::kEstablished) {
    id.transaction_id = random().next();
    send_and_enter(id, make_dreq(id), IdState::kDreqSent);
  }
}

void Manager::notify_established(Id& id) {
  require(id.state != IdState::kEstablished, EISCONN, "the connection is already established");
  require(id.state == IdState::kReplySent, EINVAL, "no reply has been sent");
  enter_and_stop_timer(id, IdState::kEstablished);
  report_event(id, EventType::kEstablished);
}

// The peer gets one last message, which is not repeated. This is also how it learns that a process has died.
void Manager::destroy_id(Id& id) {
  if (id.state == IdState::kEstablished || id.state == IdState::kDreqReceived) disconnect(id);
  const bool is_datagram_client = id.is_datagram() && !id.is_passive;
  if (id.is_connecting() && !is_datagram_client) {
    const rej::Reason reason = id.state == IdState::kRequestSent ? rej::kTimeout : rej::kConsumerDefined;
    transmit(id, make_rejection(id, reason, /*private_data=*/{}));
  }
  ids_.erase(id.number);
}

// Returns the id that a message is for, or null if there is none.
Id* Manager::find_addressee(const nic::Nic& nic, const fabric::Route& route, const BitView& message) {
  const auto is_from_peer = [&](const Id& id) { return nic::host_of(id.path.remote_gid) == route.source; };
  const auto type = message.get<MessageType>(kAttributeId);
  // A message names its addressee by communication ID. A SIDR reply has that ID in the sender's field.
  const std::uint32_t number = message.get(type == MessageType::kSidrRep ? kLocalCommId : kRemoteCommId);
  auto found = ids_.end();
  if (!is_request(type) && number != 0) {
    found = ids_.find(number);
  } else {
    // Until the active end has received a reply, its messages carry only its own communication ID.
    const std::uint32_t sender = message.get(kLocalCommId);
    found = std::ranges::find_if(ids_, [&](const auto& entry) {
      const Id& id = entry.second;
      return id.is_passive && id.remote_comm_id == sender && is_from_peer(id);
    });
  }
  if (found == ids_.end()) return nullptr;
  Id& id = found->second;
  return id.nic == &nic && is_from_peer(id) ? &id : nullptr;
}

void Manager::received(nic::Nic& nic, const fabric::Route& route,
                       std::span<const std::byte, nic::kMadBytes> datagram) {
  Mad mad{};
  std::ranges::copy(datagram, std::as_writable_bytes(std::span(mad)).begin());
  const BitView message(mad);
  if (message.get(kFirstWord) != kCmFirstWord || message.get(kAttributeId) > UINT8_MAX) return;
  const auto type = message.get<MessageType>(kAttributeId);

  if (Id* const id = find_addressee(nic, route, message)) {
    handle_message(*id, message);
  } else if (is_request(type)) {
    handle_new_request({.nic = &nic,
                        .route = route,
                        .mad = mad,
                        .wait_left = is_free_running_ ? kMaxWaitForListener : Time{}});
  } else if (type == MessageType::kDreq) {
    // The id has been destroyed, but the peer still needs a DREP to finish disconnecting.
    Id destroyed{.number = message.get(kRemoteCommId),
                 .nic = &nic,
                 .remote_comm_id = message.get(kLocalCommId),
                 .transaction_id = message.get<std::uint64_t>(kTransactionId)};
    set_path(destroyed, route.source, route.is_ipv4);
    transmit(destroyed, make_message(MessageType::kDrep, destroyed));
  }
}

void Manager::retry_waiting_request(std::uint64_t key) {
  handle_new_request(waiting_requests_.extract(key).mapped());
}

// Creates a passive id for the request, and reports it to the listener.
void Manager::handle_new_request(IncomingRequest request) {
  Id passive{.state = IdState::kRequestReceived, .is_passive = true, .nic = request.nic};
  rdma_ucm_event_resp response = parse_request(BitView(request.mad), passive);
  set_path(passive, request.route.source, request.route.is_ipv4);

  const Id* const listener = find_listener(host_of(*request.nic), passive.port_space, passive.local);
  if (listener == nullptr && request.wait_left > Time{}) {
    const std::uint32_t key = next_number_++;
    request.wait_left -= kListenerRetryPeriod;
    waiting_requests_.emplace(key, request);
    return schedule(now() + kListenerRetryPeriod, retry_callback_, key);
  }
  if (listener == nullptr || listener->service != passive.service)
    return transmit(passive, make_rejection(passive, rej::kInvalidServiceId, /*private_data=*/{}));

  Id& id = create_id(*listener->channel, passive.port_space, passive.service);
  passive.number = id.number;
  passive.channel = id.channel;
  passive.receive_psn = id.receive_psn;
  passive.ack_timeout = listener->ack_timeout;
  id = passive;
  response.uid = listener->user_handle;
  response.id = id.number;
  response.event = static_cast<std::uint32_t>(EventType::kConnectRequest);
  id.channel->enqueue_event({.owner_id = listener->number, .response = response});
}

// Handles a message for an id that exists. A message that does not fit the id's state is ignored.
void Manager::handle_message(Id& id, const BitView& message) {
  switch (message.get<MessageType>(kAttributeId)) {
    case MessageType::kReq:
    case MessageType::kSidrReq: return handle_repeated_request(id);
    case MessageType::kRep:
    case MessageType::kSidrRep: return handle_reply(id, message);
    case MessageType::kDreq: return handle_dreq(id, message);
    case MessageType::kDrep: return handle_drep(id);
    case MessageType::kMra:
      if (id.state == IdState::kRequestSent || id.state == IdState::kReplySent)
        start_timer(id, message.get(mra::kServiceTimeout));
      return;
    case MessageType::kRtu:
      if (id.state == IdState::kReplySent) notify_established(id);
      return;
    case MessageType::kRej:
      if (!id.is_connecting() && id.state != IdState::kEstablished) return;
      enter_and_stop_timer(id, IdState::kClosed);
      return report_event(id, EventType::kRejected, message.get<int>(rej::kReason), parse_rejection(message));
  }
}

// A peer repeats its request if the program has not answered yet, or if the answer was lost.
void Manager::handle_repeated_request(Id& id) {
  if (id.state == IdState::kRequestReceived) ask_peer_to_wait(id);
  if (id.state == IdState::kReplySent || id.state == IdState::kClosed) transmit(id, id.last_sent);
}

void Manager::handle_reply(Id& id, const BitView& message) {
  // A peer repeats its reply if the program has not confirmed it yet, or if the RTU was lost.
  if (id.state == IdState::kReplyReceived) return ask_peer_to_wait(id);
  if (id.state == IdState::kEstablished) return transmit(id, id.last_sent);
  if (id.state != IdState::kRequestSent) return;

  const rdma_ucm_event_resp response = parse_reply(message, id);
  if (id.is_datagram()) {
    const int status = message.get<int>(sidr_rep::kStatus);
    enter_and_stop_timer(id, IdState::kClosed);
    report_event(id, status == sidr_rep::kSuccess ? EventType::kEstablished : EventType::kUnreachable, status,
                 response);
  } else {
    enter_and_stop_timer(id, IdState::kReplyReceived);
    report_event(id, EventType::kConnectResponse, /*status=*/0, response);
  }
}

void Manager::handle_dreq(Id& id, const BitView& message) {
  id.transaction_id = message.get<std::uint64_t>(kTransactionId);
  switch (id.state) {
    case IdState::kReplySent:
    case IdState::kEstablished:
      enter_and_stop_timer(id, IdState::kDreqReceived);
      return report_event(id, EventType::kDisconnected);
    case IdState::kDreqSent:  // Both ends sent a DREQ at the same time.
      send_and_enter(id, make_message(MessageType::kDrep, id), IdState::kTimewait);
      return report_event(id, EventType::kDisconnected);
    case IdState::kTimewait:
    case IdState::kClosed: return transmit(id, make_message(MessageType::kDrep, id));
    default: return;
  }
}

void Manager::handle_drep(Id& id) {
  if (id.state != IdState::kDreqSent && id.state != IdState::kDreqReceived) return;
  enter_and_stop_timer(id, IdState::kTimewait);
  report_event(id, EventType::kDisconnected);
  start_timer(id, kTimewaitExponent);
}

}  // namespace verbatim::kernel::cm
