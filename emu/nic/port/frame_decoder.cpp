// Frames come from outside the simulator, so nothing in them is trusted.
#include <endian.h>

#include <cstring>

#include "emu/nic/port/frame.hpp"
#include "emu/nic/port/frame_format.hpp"

namespace verbatim::nic {
namespace {

using fabric::Opcode;
using fabric::Packet;
using fabric::RdmaHeaders;
using fabric::Service;
using frame_format::Bytes;

// Reads big-endian fields. The caller checks that enough bytes are left.
struct FrameReader {
  template <class Integer = std::uint32_t>
  Integer take(std::size_t size = sizeof(Integer)) {
    std::uint64_t value = 0;
    for (const std::uint8_t byte : rest.first(size)) value = value << 8 | byte;
    skip(size);
    return static_cast<Integer>(value);
  }
  fabric::HostId take_host() {
    const fabric::HostId host = host_of_ipv4(rest.first<4>());
    skip(4);
    return host;
  }
  void skip(std::size_t size) { rest = rest.subspan(size); }

  Bytes rest;
};

bool read_ipv4_and_udp(FrameReader& in, Packet& packet) {
  constexpr std::uint16_t kFragmentBits = 0x3fff;  // "more fragments", and the fragment's offset
  fabric::Route& route = packet.route;
  if (in.take<std::uint8_t>() != frame_format::kIpv4VersionAndLength) return false;
  route.traffic_class = in.take<std::uint8_t>();
  route.priority = route.traffic_class >> 5;  // the top three bits of the DSCP
  const unsigned ecn = route.traffic_class & frame_format::kEcnCongestionExperienced;
  if (ecn != 0) packet.ecn = fabric::Ecn::kCapable;
  if (ecn == frame_format::kEcnCongestionExperienced) packet.ecn = fabric::Ecn::kCongestionExperienced;
  in.skip(4);  // the length and the identification
  if ((in.take<std::uint16_t>() & kFragmentBits) != 0) return false;
  route.hop_limit = in.take<std::uint8_t>();
  if (in.take<std::uint8_t>() != frame_format::kUdpProtocol) return false;
  in.skip(2);  // the checksum
  route.source = in.take_host();
  route.destination = in.take_host();

  route.udp_source_port = in.take<std::uint16_t>();
  if (in.take<std::uint16_t>() != kRoceV2Port) return false;
  in.skip(4);  // the length and the checksum
  return route.source != fabric::kNoHost && route.destination != fabric::kNoHost;
}

// Accepts only the opcodes of RC, UC and UD, and the CNP.
bool decode_opcode(std::uint8_t byte, RdmaHeaders& headers) {
  if (byte == static_cast<std::uint8_t>(Opcode::kCnp)) {
    headers.opcode = Opcode::kCnp;
    return true;
  }
  headers.service = static_cast<Service>(byte >> frame_format::kServiceShift);
  headers.opcode = static_cast<Opcode>(byte % (1U << frame_format::kServiceShift));
  const bool is_known_service =
      headers.service == Service::kRc || headers.service == Service::kUc || headers.service == Service::kUd;
  return is_known_service && headers.opcode != Opcode::kReserved &&
         headers.opcode <= Opcode::kSendOnlyWithInvalidate;
}

void read_atomic_eth(FrameReader& in, RdmaHeaders& headers) {
  headers.remote = {.address = in.take<std::uint64_t>(), .rkey = in.take(), .length = sizeof(std::uint64_t)};
  const auto swap_or_add = in.take<std::uint64_t>();
  const auto compare = in.take<std::uint64_t>();
  if (headers.opcode == Opcode::kFetchAdd) {
    headers.atomic = fabric::FetchAdd{.addend = swap_or_add, .field_boundaries = 0};
  } else {
    headers.atomic = fabric::CompareSwap{
        .swap = swap_or_add, .compare = compare, .swap_mask = UINT64_MAX, .compare_mask = UINT64_MAX};
  }
}

void read_extended_headers(FrameReader& in, RdmaHeaders& headers) {
  const fabric::OpcodeTraits& opcode = traits(headers.opcode);
  if (service_header_bytes(headers.service, headers.opcode) > 0) {
    headers.qkey = in.take();
    headers.source_qp = in.take() & fabric::k24Bits;
  }
  if (frame_format::has_reth(opcode))
    headers.remote = {.address = in.take<std::uint64_t>(), .rkey = in.take(), .length = in.take()};
  if (opcode.operation == fabric::Operation::kAtomic) read_atomic_eth(in, headers);
  if (frame_format::has_aeth(opcode)) headers.aeth = {.syndrome = in.take(1), .msn = in.take(3)};
  if (headers.opcode == Opcode::kAtomicAcknowledge)
    headers.atomic = fabric::AtomicResult{in.take<std::uint64_t>()};
  if (opcode.has_immediate) headers.immediate = htobe32(in.take());
  if (opcode.has_invalidate) headers.invalidate_key = in.take();
}

// Leaves `in` at the payload.
bool read_transport_headers(FrameReader& in, Packet& packet) {
  RdmaHeaders headers;
  if (!decode_opcode(in.take<std::uint8_t>(), headers)) return false;
  const auto flags = in.take<std::uint8_t>();
  headers.solicited = (flags & frame_format::kSolicitedBit) != 0;
  in.skip(3);  // the partition key, FECN and BECN
  headers.destination_qp = in.take(3);
  headers.ack_request = (in.take<std::uint8_t>() & frame_format::kAckRequestBit) != 0;
  headers.psn = fabric::Psn(in.take(3));

  const fabric::OpcodeTraits& opcode = traits(headers.opcode);
  const std::size_t pad_bytes = (flags >> frame_format::kPadCountShift) % 4;
  const std::size_t overhead =
      service_header_bytes(headers.service, headers.opcode) + opcode.extension_bytes + pad_bytes;
  const std::size_t max_payload = opcode.carries_data() ? fabric::kMaxMtu : 0;
  if (in.rest.size() < overhead || in.rest.size() - overhead > max_payload) return false;
  const auto payload_bytes = static_cast<std::uint32_t>(in.rest.size() - overhead);
  read_extended_headers(in, headers);
  packet.make_rdma(headers.service, headers.opcode, payload_bytes) = headers;
  return true;
}

}  // namespace

Packet* decode_frame(Bytes frame, fabric::PacketPool& pool) {
  constexpr std::size_t kMinIpLength =
      fabric::kIpv4Bytes + fabric::kUdpBytes + fabric::kBthBytes + fabric::kIcrcBytes;
  if (frame.size() < fabric::kEthernetHeaderBytes + kMinIpLength) return nullptr;
  const auto ether_type = FrameReader{frame.subspan(2 * sizeof(Mac))}.take<std::uint16_t>();
  const Bytes ip_packet = frame.subspan(fabric::kEthernetHeaderBytes);
  const std::size_t ip_length = FrameReader{ip_packet.subspan(2)}.take<std::uint16_t>();
  if (ether_type != frame_format::kIpv4EtherType || ip_length < kMinIpLength || ip_length > ip_packet.size())
    return nullptr;

  const Bytes covered = ip_packet.first(ip_length - fabric::kIcrcBytes);
  const std::uint32_t icrc = FrameReader{ip_packet.subspan(covered.size())}.take();
  Packet decoded;
  FrameReader in{covered};
  if (!read_ipv4_and_udp(in, decoded) || !read_transport_headers(in, decoded) ||
      icrc != frame_format::invariant_crc(fabric::Framing::kRoceV2Ipv4, {}, covered))
    return nullptr;
  Packet* packet = pool.copy(decoded);
  if (decoded.payload_bytes > 0)
    std::memcpy(pool.payload_of(*packet).data(), in.rest.data(), decoded.payload_bytes);
  return packet;
}

}  // namespace verbatim::nic
