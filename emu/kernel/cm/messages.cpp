#include "emu/kernel/cm/messages.hpp"

#include <algorithm>
#include <cerrno>

#include "emu/kernel/device_info.hpp"

namespace verbatim::kernel::cm {
namespace {

// A service ID holds the port space above the 16-bit port.
constexpr unsigned kPortSpaceShift = 16;

std::uint64_t service_id(const Id& id, const Endpoint& server) {
  return (std::uint64_t{id.port_space} << kPortSpaceShift) | server.port;
}

std::span<const std::uint8_t> private_data_of(const rdma_ucm_conn_param& parameters) {
  return std::span(parameters.private_data).first(parameters.private_data_len);
}

// The private data runs from `offset_bits` to the end of the message.
void write_private_data(Mad& mad, std::size_t offset_bits, std::span<const std::uint8_t> data) {
  nic::require(data.size() <= mad.size() - offset_bits / 8, EINVAL, "the private data is too long");
  BitView(mad).set_bytes(offset_bits, data);
}

template <class Parameters>
void read_private_data(const BitView& message, std::size_t offset_bits, Parameters& parameters) {
  parameters.private_data_len = static_cast<std::uint8_t>(nic::kMadBytes - offset_bits / 8);
  message.get_bytes(offset_bits, std::span(parameters.private_data).first(parameters.private_data_len));
}

void write_ip_address(const BitView& header, std::size_t offset_bits, const Endpoint& endpoint) {
  const std::size_t unused_bytes = endpoint.is_ipv4() ? kIpv4Offset : 0;
  header.set_bytes(offset_bits + 8 * unused_bytes, std::span(endpoint.address).subspan(unused_bytes));
}

Endpoint read_ip_address(const BitView& header, std::size_t offset_bits, std::uint16_t port) {
  const bool is_ipv4 = header.get(ip_header::kIpVersion) == 4;
  Endpoint endpoint = Endpoint::wildcard(is_ipv4 ? IpFamily::kIpv4 : IpFamily::kIpv6);
  const std::size_t unused_bytes = is_ipv4 ? kIpv4Offset : 0;
  header.get_bytes(offset_bits + 8 * unused_bytes, std::span(endpoint.address).subspan(unused_bytes));
  endpoint.port = port;
  return endpoint;
}

std::uint8_t rnr_retry_count(const rdma_ucm_conn_param& parameters) {
  return std::min(parameters.rnr_retry_count, kMaxQpRetryCount);
}

// Writes the fields that a REQ has and a SIDR request lacks.
void write_req_fields(const Id& id, const rdma_ucm_conn_param& parameters, const BitView& out) {
  constexpr std::uint16_t kPermissiveLid = 0xffff;
  out.set(req::kLocalQpn, parameters.qp_num);
  out.set(req::kStartingPsn, id.receive_psn);
  out.set(req::kSrq, parameters.srq);
  out.set(req::kResponderResources, id.responder_resources);
  out.set(req::kInitiatorDepth, id.initiator_depth);
  out.set(req::kTransport, static_cast<std::uint64_t>(id.service));
  out.set(req::kFlowControl, parameters.flow_control);
  out.set(req::kRetryCount, id.retry_count);
  out.set(req::kRnrRetryCount, rnr_retry_count(parameters));
  out.set(req::kAckTimeout, kDefaultAckTimeoutExponent);

  out.set(req::kRemoteCmTimeout, kResponseTimeoutExponent);
  out.set(req::kLocalCmTimeout, kResponseTimeoutExponent);
  out.set(req::kMaxCmRetries, kMaxCmRetries);

  const bool is_infiniband = id.nic->is_infiniband();
  out.set(req::kPartitionKey, kDefaultPkey);
  out.set(req::kPathMtu, id.mtu_code);
  out.set(req::kLocalLid, is_infiniband ? nic::lid_of(id.nic->id()) : kPermissiveLid);
  out.set(req::kRemoteLid, is_infiniband ? id.path.remote_lid : kPermissiveLid);
  out.set(req::kFlowLabel, id.path.flow_label);
  out.set(req::kTrafficClass, id.path.traffic_class);
  out.set(req::kHopLimit, id.path.hop_limit);
  out.set(req::kServiceLevel, id.path.service_level);
  out.set(req::kSubnetLocal, is_infiniband ? 1 : 0);
  out.set_bytes(req::kGuid, nic::guid_of(id.nic->id()));
  out.set_bytes(req::kLocalGid, nic::gid_of(id.nic->id(), nic::is_ipv4(id.path.remote_gid)));
  out.set_bytes(req::kRemoteGid, id.path.remote_gid);
}

void read_req_fields(const BitView& message, Id& id) {
  id.remote_qp = message.get(req::kLocalQpn);
  id.send_psn = message.get(req::kStartingPsn);
  // One end's initiator depth is the other end's responder resources.
  id.responder_resources = message.get<std::uint8_t>(req::kInitiatorDepth);
  id.initiator_depth = message.get<std::uint8_t>(req::kResponderResources);
  id.retry_count = message.get<std::uint8_t>(req::kRetryCount);
  id.rnr_retry = message.get<std::uint8_t>(req::kRnrRetryCount);
  id.mtu_code = message.get<std::uint8_t>(req::kPathMtu);
  id.path.flow_label = message.get(req::kFlowLabel);
  id.path.traffic_class = message.get<std::uint8_t>(req::kTrafficClass);
}

// Returns the connection parameters that the events for a REQ and for a REP both report.
rdma_ucm_conn_param agreed_parameters(const Id& id) {
  rdma_ucm_conn_param parameters{};
  parameters.qp_num = id.remote_qp;
  parameters.responder_resources = id.responder_resources;
  parameters.initiator_depth = id.initiator_depth;
  parameters.rnr_retry_count = id.rnr_retry;
  return parameters;
}

AnsweredMessage message_to_answer(const Id& id) {
  if (id.state == IdState::kRequestReceived) return kAnswersReq;
  if (id.state == IdState::kReplyReceived) return kAnswersRep;
  return kAnswersNeither;
}

}  // namespace

Mad make_message(MessageType type, const Id& id) {
  Mad mad{};
  const BitView out(mad);
  out.set(kFirstWord, kCmFirstWord);
  out.set(kTransactionId, id.transaction_id);
  out.set(kAttributeId, static_cast<std::uint64_t>(type));
  if (type == MessageType::kSidrRep) {
    out.set(kLocalCommId, id.remote_comm_id);  // A SIDR reply repeats the request's ID.
  } else {
    out.set(kLocalCommId, id.number);
    out.set(kRemoteCommId, id.remote_comm_id);
  }
  return mad;
}

Mad make_request(const Id& id, const rdma_ucm_conn_param& parameters) {
  const Endpoint server = id.remote.value_or(Endpoint{});
  Mad mad = make_message(id.is_datagram() ? MessageType::kSidrReq : MessageType::kReq, id);
  const BitView out(mad);
  out.set(req::kServiceId, service_id(id, server));
  if (id.is_datagram()) {
    out.set(sidr_req::kPartitionKey, kDefaultPkey);
  } else {
    write_req_fields(id, parameters, out);
  }

  const std::size_t private_data = id.is_datagram() ? sidr_req::kPrivateData : req::kPrivateData;
  const BitView header = out.at(private_data);
  header.set(ip_header::kIpVersion, server.is_ipv4() ? 4 : 6);
  header.set(ip_header::kSourcePort, id.local.port);
  write_ip_address(header, ip_header::kSourceAddress, id.local);
  write_ip_address(header, ip_header::kDestinationAddress, server);
  write_private_data(mad, private_data + ip_header::kSizeBits, private_data_of(parameters));
  return mad;
}

Mad make_reply(const Id& id, const rdma_ucm_conn_param& parameters) {
  Mad mad = make_message(id.is_datagram() ? MessageType::kSidrRep : MessageType::kRep, id);
  const BitView out(mad);
  if (id.is_datagram()) {
    out.set(sidr_rep::kQpn, parameters.qp_num);
    out.set(sidr_rep::kServiceId, service_id(id, id.local));
    out.set(sidr_rep::kQkey, kUdpQkey);
    write_private_data(mad, sidr_rep::kPrivateData, private_data_of(parameters));
    return mad;
  }
  out.set(rep::kLocalQpn, parameters.qp_num);
  out.set(rep::kStartingPsn, id.receive_psn);
  out.set(rep::kSrq, parameters.srq);
  out.set(rep::kResponderResources, parameters.responder_resources);
  out.set(rep::kInitiatorDepth, parameters.initiator_depth);
  out.set(rep::kTargetAckDelay, kPacketLifetimeExponent);
  out.set(rep::kFlowControl, parameters.flow_control);
  out.set(rep::kRnrRetryCount, rnr_retry_count(parameters));
  out.set_bytes(rep::kGuid, nic::guid_of(id.nic->id()));
  write_private_data(mad, rep::kPrivateData, private_data_of(parameters));
  return mad;
}

Mad make_rejection(const Id& id, std::uint16_t reason, std::span<const std::uint8_t> private_data) {
  Mad mad = make_message(id.is_datagram() ? MessageType::kSidrRep : MessageType::kRej, id);
  const BitView out(mad);
  if (id.is_datagram()) {
    out.set(sidr_rep::kStatus,
            reason == rej::kInvalidServiceId ? sidr_rep::kUnsupported : sidr_rep::kRejected);
    write_private_data(mad, sidr_rep::kPrivateData, private_data);
  } else {
    out.set(rej::kMessageRejected, message_to_answer(id));
    out.set(rej::kReason, reason);
    write_private_data(mad, rej::kPrivateData, private_data);
  }
  return mad;
}

Mad make_mra(const Id& id) {
  constexpr unsigned kServiceTimeoutExponent = 24;  // about 69 s, as in Linux
  Mad mad = make_message(MessageType::kMra, id);
  const BitView out(mad);
  out.set(mra::kMessageAcknowledged, id.is_passive ? kAnswersReq : kAnswersRep);
  out.set(mra::kServiceTimeout, kServiceTimeoutExponent);
  return mad;
}

Mad make_dreq(const Id& id) {
  Mad mad = make_message(MessageType::kDreq, id);
  BitView(mad).set(dreq::kRemoteQpn, id.remote_qp);
  return mad;
}

rdma_ucm_event_resp parse_request(const BitView& message, Id& id) {
  const bool is_sidr = message.get<MessageType>(kAttributeId) == MessageType::kSidrReq;
  const std::size_t private_data = is_sidr ? sidr_req::kPrivateData : req::kPrivateData;
  const BitView header = message.at(private_data);
  const auto requested_service = message.get<std::uint64_t>(req::kServiceId);
  id.port_space = static_cast<std::uint16_t>(requested_service >> kPortSpaceShift);
  id.service = is_sidr ? fabric::Service::kUd : message.get<fabric::Service>(req::kTransport);
  id.local =
      read_ip_address(header, ip_header::kDestinationAddress, static_cast<std::uint16_t>(requested_service));
  id.remote =
      read_ip_address(header, ip_header::kSourceAddress, header.get<std::uint16_t>(ip_header::kSourcePort));
  id.remote_comm_id = message.get(kLocalCommId);
  id.transaction_id = message.get<std::uint64_t>(kTransactionId);

  rdma_ucm_event_resp event{};
  if (is_sidr) {
    read_private_data(message, private_data + ip_header::kSizeBits, event.param.ud);
    return event;
  }
  read_req_fields(message, id);
  event.param.conn = agreed_parameters(id);
  event.param.conn.srq = message.get<std::uint8_t>(req::kSrq);
  event.param.conn.flow_control = message.get<std::uint8_t>(req::kFlowControl);
  event.param.conn.retry_count = id.retry_count;
  read_private_data(message, private_data + ip_header::kSizeBits, event.param.conn);
  return event;
}

rdma_ucm_event_resp parse_reply(const BitView& message, Id& id) {
  rdma_ucm_event_resp event{};
  if (id.is_datagram()) {
    event.param.ud = {};
    event.param.ud.qp_num = message.get(sidr_rep::kQpn);
    event.param.ud.qkey = message.get(sidr_rep::kQkey);
    event.param.ud.ah_attr = to_ah_attr(id.path);
    read_private_data(message, sidr_rep::kPrivateData, event.param.ud);
    return event;
  }
  id.remote_comm_id = message.get(kLocalCommId);
  id.remote_qp = message.get(rep::kLocalQpn);
  id.send_psn = message.get(rep::kStartingPsn);
  id.responder_resources = message.get<std::uint8_t>(rep::kInitiatorDepth);
  id.initiator_depth = message.get<std::uint8_t>(rep::kResponderResources);
  id.rnr_retry = message.get<std::uint8_t>(rep::kRnrRetryCount);
  event.param.conn = agreed_parameters(id);
  event.param.conn.srq = message.get<std::uint8_t>(rep::kSrq);
  event.param.conn.flow_control = message.get<std::uint8_t>(rep::kFlowControl);
  read_private_data(message, rep::kPrivateData, event.param.conn);
  return event;
}

rdma_ucm_event_resp parse_rejection(const BitView& message) {
  rdma_ucm_event_resp event{};
  read_private_data(message, rej::kPrivateData, event.param.conn);
  return event;
}

}  // namespace verbatim::kernel::cm
