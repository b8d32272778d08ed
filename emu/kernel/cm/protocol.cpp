// The state machine of a connection, and of a datagram service's look-up. Timeouts and retries are Linux's.
#include <algorithm>
#include <cerrno>

#include "emu/kernel/cm/channel.hpp"
#include "emu/kernel/cm/manager.hpp"

namespace verbatim::kernel::cm {
namespace {

using nic::require;
using State = Id::State;

// Exponents, like an ACK timeout.
constexpr unsigned kResponseTimeout = 20;
constexpr unsigned kServiceTimeout = 24;
constexpr unsigned kTimewait = kPacketLifetime + 2;
constexpr std::uint8_t kRetries = 15;
constexpr std::uint16_t kPermissiveLid = 0xffff;
constexpr Time kPatience = 4s;  // less than a response timeout, so a request is never held twice
constexpr Time kOfferPeriod = 1ms;

Mad begin(Message message, const Id& id) {
  Mad mad{};
  const Bits out(mad);
  out.set(kPreamble, kPreambleValue)
      .set(kTransaction, id.transaction)
      .set(kAttribute, static_cast<std::uint64_t>(message));
  out.set(kLocalId, message == Message::kSidrRep ? id.remote_id : id.number);
  if (message != Message::kSidrRep) out.set(kRemoteId, id.remote_id);
  return mad;
}

// Private data runs to the end of its message.
void put_data(Mad& mad, std::size_t offset, std::span<const std::uint8_t> data) {
  require(data.size() <= mad.size() - offset / 8, EINVAL, "the private data is too long");
  Bits(mad).set_bytes(offset, data);
}

template <class Parameters>
void get_data(const Bits& in, std::size_t offset, Parameters& parameters) {
  parameters.private_data_len = static_cast<std::uint8_t>(nic::kMadBytes - offset / 8);
  in.get_bytes(offset, std::span(parameters.private_data).first(parameters.private_data_len));
}

std::span<const std::uint8_t> data_of(const rdma_ucm_conn_param& parameters) {
  return std::span(parameters.private_data).first(parameters.private_data_len);
}

std::uint64_t service_id(const Id& id, const Endpoint& server) {
  return std::uint64_t{id.port_space} << 16 | server.port;
}

void put_address(const Bits& header, std::size_t offset, const Endpoint& endpoint) {
  const std::size_t skipped = endpoint.ipv4() ? 12 : 0;
  header.set_bytes(offset + 8 * skipped, std::span(endpoint.address).subspan(skipped));
}

Endpoint get_address(const Bits& header, std::size_t offset, std::uint16_t port) {
  Endpoint endpoint = Endpoint::any(header.get(ip::kVersion) == 4);
  const std::size_t skipped = endpoint.ipv4() ? 12 : 0;
  header.get_bytes(offset + 8 * skipped, std::span(endpoint.address).subspan(skipped));
  endpoint.port = port;
  return endpoint;
}

void describe_request(const Id& id, const rdma_ucm_conn_param& parameters, const Bits& out) {
  const bool infiniband = id.nic->is_infiniband();
  out.set(req::kLocalQpn, parameters.qp_num)
      .set(req::kStartingPsn, id.receive_psn)
      .set(req::kSrq, parameters.srq);
  out.set(req::kResponderResources, id.responder_resources).set(req::kInitiatorDepth, id.initiator_depth);
  out.set(req::kRemoteCmTimeout, kResponseTimeout)
      .set(req::kLocalCmTimeout, kResponseTimeout)
      .set(req::kMaxCmRetries, kRetries);
  out.set(req::kTransport, static_cast<std::uint64_t>(id.service))
      .set(req::kFlowControl, parameters.flow_control);
  out.set(req::kRetryCount, id.retry_count)
      .set(req::kRnrRetryCount, std::min<unsigned>(parameters.rnr_retry_count, 7));
  out.set(req::kPartitionKey, 0xffff).set(req::kPathMtu, id.mtu).set(req::kAckTimeout, kPacketLifetime + 2);
  out.set(req::kLocalLid, infiniband ? nic::lid_of(id.nic->id()) : kPermissiveLid)
      .set(req::kRemoteLid, infiniband ? id.path.remote_lid : kPermissiveLid);
  out.set(req::kFlowLabel, id.path.flow_label)
      .set(req::kTrafficClass, id.path.traffic_class)
      .set(req::kHopLimit, id.path.hop_limit);
  out.set(req::kServiceLevel, id.path.service_level).set(req::kSubnetLocal, infiniband ? 1 : 0);
  out.set_bytes(req::kGuid, nic::guid_of(id.nic->id()));
  out.set_bytes(req::kLocalGid, nic::gid_of(id.nic->id(), nic::is_ipv4(id.path.remote_gid)));
  out.set_bytes(req::kRemoteGid, id.path.remote_gid);
}

// One end's responder resources are the other's initiator depth.
rdma_ucm_conn_param read_request(const Bits& in, Id& id) {
  id.remote_qp = in.get(req::kLocalQpn);
  id.send_psn = in.get(req::kStartingPsn);
  id.responder_resources = in.get<std::uint8_t>(req::kInitiatorDepth);
  id.initiator_depth = in.get<std::uint8_t>(req::kResponderResources);
  id.retry_count = in.get<std::uint8_t>(req::kRetryCount);
  id.rnr_retry = in.get<std::uint8_t>(req::kRnrRetryCount);
  id.mtu = in.get<std::uint8_t>(req::kPathMtu);
  id.path.flow_label = in.get(req::kFlowLabel);
  id.path.traffic_class = in.get<std::uint8_t>(req::kTrafficClass);
  return {id.remote_qp,
          0,
          {},
          0,
          in.get<std::uint8_t>(req::kSrq),
          id.responder_resources,
          id.initiator_depth,
          in.get<std::uint8_t>(req::kFlowControl),
          id.retry_count,
          id.rnr_retry,
          0};
}

void transmit(const Id& id, const Mad& mad) {
  id.nic->send_management(id.nic->route_for(id.path), std::as_bytes(std::span(mad)));
}

Mad rejection(const Id& id, std::uint16_t reason, std::span<const std::uint8_t> data) {
  Mad mad = begin(id.is_datagram() ? Message::kSidrRep : Message::kRej, id);
  if (id.is_datagram()) {
    Bits(mad).set(sidr::kStatus, reason == rej::kInvalidServiceId ? sidr::kUnsupported : sidr::kRejected);
  } else {
    // Of a request, of a reply, or of neither.
    Bits(mad)
        .set(rej::kRejected,
             id.state == State::kReplyReceived ? 1 : (id.state == State::kRequestReceived ? 0 : 2))
        .set(rej::kReason, reason);
  }
  put_data(mad, id.is_datagram() ? sidr::kReplyData : rej::kPrivateData, data);
  return mad;
}

}  // namespace

void Manager::set_timer(Id& id, unsigned exponent) {
  id.deadline = now() + 4096ns * (std::int64_t{1} << exponent);
  schedule(id.deadline, timer_, id.number);
}

void Manager::send(Id& id, const Mad& mad, State next) {
  transmit(id, id.last_sent = mad);
  id.state = next;
  id.deadline = kNever;
  id.retries_left = kRetries;
  if (next == State::kRequestSent || next == State::kReplySent || next == State::kDreqSent)
    set_timer(id, kResponseTimeout);
  if (next == State::kTimewait) set_timer(id, kTimewait);
}

void Manager::timer_fired(std::uint64_t number) {
  const auto found = ids_.find(static_cast<std::uint32_t>(number));
  if (found == ids_.end() || found->second.deadline != now()) return;
  Id& id = found->second;
  if (id.state != State::kTimewait && id.retries_left-- > 0) {
    transmit(id, id.last_sent);
    return set_timer(id, kResponseTimeout);
  }
  const State was = std::exchange(id.state, State::kOver);
  if (was == State::kTimewait) return raise(id, EventType::kTimewaitExit);
  raise(id, was == State::kDreqSent ? EventType::kDisconnected : EventType::kUnreachable, -ETIMEDOUT);
}

void Manager::connect(Id& id, const rdma_ucm_conn_param& parameters) {
  require(id.state == State::kRouteResolved && parameters.valid != 0, EINVAL, "the route is not resolved");
  const Endpoint server = id.remote.value_or(Endpoint{});
  id.transaction = random().next();
  id.responder_resources = parameters.responder_resources;
  id.initiator_depth = parameters.initiator_depth;
  id.retry_count = std::min<std::uint8_t>(parameters.retry_count, 7);
  Mad mad = begin(id.is_datagram() ? Message::kSidrReq : Message::kReq, id);
  const std::size_t data = id.is_datagram() ? sidr::kRequestData : req::kPrivateData;
  const Bits out(mad);
  out.set(req::kServiceId, service_id(id, server));
  if (id.is_datagram()) {
    out.set(sidr::kPartitionKey, 0xffff);
  } else {
    describe_request(id, parameters, out);
  }
  out.at(data).set(ip::kVersion, server.ipv4() ? 4 : 6).set(ip::kSourcePort, id.local.port);
  put_address(out.at(data), ip::kSource, id.local);
  put_address(out.at(data), ip::kDestination, server);
  put_data(mad, data + ip::kSize, data_of(parameters));
  send(id, mad, State::kRequestSent);
}

// Without parameters it is the active end's word that its QP is ready.
void Manager::accept(Id& id, const rdma_ucm_conn_param& parameters) {
  require(id.state == (parameters.valid != 0 ? State::kRequestReceived : State::kReplyReceived), EINVAL,
          "there is nothing to accept");
  if (parameters.valid == 0) return send(id, begin(Message::kRtu, id), State::kEstablished);
  Mad mad = begin(id.is_datagram() ? Message::kSidrRep : Message::kRep, id);
  const Bits out(mad);
  put_data(mad, id.is_datagram() ? sidr::kReplyData : rep::kPrivateData, data_of(parameters));
  if (id.is_datagram()) {
    out.set(sidr::kQpn, parameters.qp_num)
        .set(sidr::kReplyServiceId, service_id(id, id.local))
        .set(sidr::kQkey, kUdpQkey);
    return send(id, mad, State::kOver);
  }
  id.responder_resources = parameters.responder_resources;
  id.initiator_depth = parameters.initiator_depth;
  out.set(rep::kLocalQpn, parameters.qp_num)
      .set(rep::kStartingPsn, id.receive_psn)
      .set(rep::kSrq, parameters.srq);
  out.set(rep::kResponderResources, id.responder_resources).set(rep::kInitiatorDepth, id.initiator_depth);
  out.set(rep::kTargetAckDelay, kPacketLifetime).set(rep::kFlowControl, parameters.flow_control);
  out.set(rep::kRnrRetryCount, std::min<unsigned>(parameters.rnr_retry_count, 7))
      .set_bytes(rep::kGuid, nic::guid_of(id.nic->id()));
  send(id, mad, State::kReplySent);
}

void Manager::reject(Id& id, std::uint16_t reason, std::span<const std::uint8_t> data) {
  require(id.state >= State::kRequestSent && id.state <= State::kReplyReceived, EINVAL,
          "there is nothing to reject");
  send(id, rejection(id, reason, data), State::kOver);
}

void Manager::disconnect(Id& id) {
  require(id.state >= State::kRequestSent && !id.is_datagram(), EINVAL, "there is no connection");
  if (id.state == State::kDreqReceived) send(id, begin(Message::kDrep, id), State::kTimewait);
  if (id.state != State::kEstablished) return;
  id.transaction = random().next();
  Mad mad = begin(Message::kDreq, id);
  Bits(mad).set(dreq::kRemoteQpn, id.remote_qp);
  send(id, mad, State::kDreqSent);
}

void Manager::notify_established(Id& id) {
  require(id.state == State::kReplySent, id.state == State::kEstablished ? EISCONN : EINVAL,
          "no reply is outstanding");
  id.state = State::kEstablished;
  id.deadline = kNever;
  raise(id, EventType::kEstablished);
}

// The peer is told once. That is also how it hears of a process that has died.
void Manager::destroy(Id& id) {
  if (id.state == State::kEstablished || id.state == State::kDreqReceived) disconnect(id);
  if (id.state >= State::kRequestSent && id.state <= State::kReplyReceived &&
      (id.passive || !id.is_datagram()))
    transmit(id, rejection(id, id.state == State::kRequestSent ? rej::kTimeout : rej::kConsumerDefined, {}));
  ids_.erase(id.number);
}

void Manager::received(nic::Nic& nic, const fabric::Route& route,
                       std::span<const std::byte, nic::kMadBytes> datagram) {
  Mad mad{};
  std::ranges::copy(datagram, std::as_writable_bytes(std::span(mad)).begin());
  const Bits in(mad);
  if (in.get(kPreamble) != kPreambleValue || in.get(kAttribute) > 0xff) return;
  const auto message = in.get<Message>(kAttribute);
  const bool request = message == Message::kReq || message == Message::kSidrReq;
  const std::uint32_t own = in.get(message == Message::kSidrRep ? kLocalId : kRemoteId);
  // Until it has had a reply, the active end can name only itself.
  const auto found =
      !request && own != 0 ? ids_.find(own) : std::ranges::find_if(ids_, [&](const auto& entry) {
        return entry.second.passive && entry.second.remote_id == in.get(kLocalId) &&
               nic::host_of(entry.second.path.remote_gid) == route.source;
      });
  if (found != ids_.end() && found->second.nic == &nic &&
      nic::host_of(found->second.path.remote_gid) == route.source)
    return receive_answer(found->second, message, in);
  if (request) return receive_request(nic, route, mad, loose_ ? kPatience : Time{});
  if (message != Message::kDreq) return;
  Id gone{.number = own,
          .nic = &nic,
          .remote_id = in.get(kLocalId),
          .transaction = in.get<std::uint64_t>(kTransaction)};
  aim(gone, route.source, route.ipv4);
  transmit(gone, begin(Message::kDrep, gone));
}

void Manager::offer_again(std::uint64_t number) {
  const Unheard request = unheard_.extract(number).mapped();
  receive_request(*request.nic, request.route, request.mad, request.patience);
}

void Manager::receive_request(nic::Nic& nic, const fabric::Route& route, Mad mad, Time patience) {
  const Bits in(mad);
  const bool datagram = in.get<Message>(kAttribute) == Message::kSidrReq;
  const std::size_t data = datagram ? sidr::kRequestData : req::kPrivateData;
  const auto service = in.get<std::uint64_t>(req::kServiceId);
  Id request{.port_space = static_cast<std::uint16_t>(service >> 16),
             .service = datagram ? fabric::Service::kUd : in.get<fabric::Service>(req::kTransport),
             .state = State::kRequestReceived,
             .local = get_address(in.at(data), ip::kDestination, static_cast<std::uint16_t>(service)),
             .remote = get_address(in.at(data), ip::kSource, in.at(data).get<std::uint16_t>(ip::kSourcePort)),
             .passive = true,
             .nic = &nic,
             .remote_id = in.get(kLocalId),
             .transaction = in.get<std::uint64_t>(kTransaction)};
  rdma_ucm_event_resp fields{};
  if (datagram) {
    get_data(in, data + ip::kSize, fields.param.ud);
  } else {
    fields.param.conn = read_request(in, request);
    get_data(in, data + ip::kSize, fields.param.conn);
  }
  aim(request, route.source, route.ipv4);
  const Id* listener = find_listener(host_of(nic), request.port_space, request.local);
  if (listener == nullptr && patience > Time{}) {
    unheard_.emplace(next_number_, Unheard{&nic, route, mad, patience - kOfferPeriod});
    return schedule(now() + kOfferPeriod, offer_, next_number_++);
  }
  if (listener == nullptr || listener->service != request.service)
    return transmit(request, rejection(request, rej::kInvalidServiceId, {}));
  Id& id = create(*listener->channel, request.port_space, request.service);
  request.number = id.number;
  request.channel = id.channel;
  request.receive_psn = id.receive_psn;
  request.ack_timeout = listener->ack_timeout;
  id = request;
  fields.uid = listener->user_handle;
  fields.id = id.number;
  fields.event = static_cast<std::uint32_t>(EventType::kConnectRequest);
  id.channel->raise({listener->number, 0, fields});
}

void Manager::receive_reply(Id& id, const Bits& in) {
  rdma_ucm_event_resp fields{};
  id.deadline = kNever;
  if (id.is_datagram()) {
    const int status = in.get<int>(sidr::kStatus);
    fields.param.ud = {in.get(sidr::kQpn), in.get(sidr::kQkey), address_vector(id.path), {}, 0, {}};
    get_data(in, sidr::kReplyData, fields.param.ud);
    id.state = State::kOver;
    return raise(id, status == 0 ? EventType::kEstablished : EventType::kUnreachable, status, fields);
  }
  id.remote_id = in.get(kLocalId);
  id.remote_qp = in.get(rep::kLocalQpn);
  id.send_psn = in.get(rep::kStartingPsn);
  id.responder_resources = in.get<std::uint8_t>(rep::kInitiatorDepth);
  id.initiator_depth = in.get<std::uint8_t>(rep::kResponderResources);
  id.rnr_retry = in.get<std::uint8_t>(rep::kRnrRetryCount);
  id.state = State::kReplyReceived;
  fields.param.conn = {id.remote_qp,
                       0,
                       {},
                       0,
                       in.get<std::uint8_t>(rep::kSrq),
                       id.responder_resources,
                       id.initiator_depth,
                       in.get<std::uint8_t>(rep::kFlowControl),
                       0,
                       id.rnr_retry,
                       0};
  get_data(in, rep::kPrivateData, fields.param.conn);
  raise(id, EventType::kConnectResponse, 0, fields);
}

// A message that comes again means that our answer was lost, or that the program has not given one yet.
void Manager::receive_answer(Id& id, Message message, const Bits& in) {
  const auto ask_for_patience = [&] {
    Mad mad = begin(Message::kMra, id);
    Bits(mad).set(mra::kAcknowledged, id.passive ? 0 : 1).set(mra::kServiceTimeout, kServiceTimeout);
    if (!id.is_datagram()) transmit(id, mad);
  };
  const auto end = [&](State next, EventType type, int status = 0, const rdma_ucm_event_resp& fields = {}) {
    id.state = next;
    id.deadline = kNever;
    raise(id, type, status, fields);
  };
  switch (message) {
    case Message::kReq:
    case Message::kSidrReq:
      if (id.state == State::kRequestReceived) return ask_for_patience();
      if (id.state == State::kReplySent || id.state == State::kOver) transmit(id, id.last_sent);
      return;
    case Message::kRep:
    case Message::kSidrRep:
      if (id.state == State::kRequestSent) return receive_reply(id, in);
      if (id.state == State::kReplyReceived) return ask_for_patience();
      if (id.state == State::kEstablished) transmit(id, id.last_sent);
      return;
    case Message::kMra:
      if (id.state == State::kRequestSent || id.state == State::kReplySent)
        set_timer(id, in.get(mra::kServiceTimeout));
      return;
    case Message::kRtu:
      if (id.state == State::kReplySent) notify_established(id);
      return;
    case Message::kRej: {
      rdma_ucm_event_resp fields{};
      get_data(in, rej::kPrivateData, fields.param.conn);
      if (id.state >= State::kRequestSent && id.state <= State::kEstablished)
        end(State::kOver, EventType::kRejected, in.get<int>(rej::kReason), fields);
      return;
    }
    case Message::kDreq:
      id.transaction = in.get<std::uint64_t>(kTransaction);
      if (id.state >= State::kTimewait) return transmit(id, begin(Message::kDrep, id));
      if (id.state == State::kDreqSent) {  // the two requests have crossed
        send(id, begin(Message::kDrep, id), State::kTimewait);
        return raise(id, EventType::kDisconnected);
      }
      if (id.state == State::kReplySent || id.state == State::kEstablished)
        end(State::kDreqReceived, EventType::kDisconnected);
      return;
    case Message::kDrep:
      if (id.state != State::kDreqSent && id.state != State::kDreqReceived) return;
      end(State::kTimewait, EventType::kDisconnected);
      return set_timer(id, kTimewait);
  }
}

}  // namespace verbatim::kernel::cm
