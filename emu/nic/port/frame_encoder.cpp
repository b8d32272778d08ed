#include <endian.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "emu/nic/port/frame.hpp"
#include "emu/nic/port/frame_format.hpp"

namespace verbatim::nic {

// The invariant CRC (ICRC): section 7.8.1 of volume 1 of the InfiniBand specification. Fields that may change
// on the way count as all ones. So does the whole local route header (LRH) of a packet that may cross a
// router. RoCE has no LRH, but still counts eight bytes of ones in its place.
std::uint32_t frame_format::invariant_crc(fabric::Framing framing, Bytes link_header, Bytes packet) {
  Frame covered(fabric::kLrhBytes, 0xff);
  if (framing == fabric::Framing::kInfiniBand) {
    std::ranges::copy(link_header, covered.begin());
    covered[0] |= 0xf0;  // the virtual lane
  }
  covered.insert(covered.end(), packet.begin(), packet.end());
  std::size_t header = fabric::kLrhBytes;
  const auto mask = [&](std::initializer_list<std::size_t> offsets) {
    for (const std::size_t offset : offsets) covered[header + offset] = 0xff;
  };
  if (framing == fabric::Framing::kRoceV2Ipv4) {
    mask({1, 8, 10, 11});  // the type of service, the time to live and the checksum
    header += fabric::kIpv4Bytes;
  } else if (framing != fabric::Framing::kInfiniBand) {
    covered[header] |= 0x0f;
    mask({1, 2, 3, 7});  // with the line above: the traffic class, the flow label and the hop limit
    header += fabric::kGrhBytes;
  }
  if (has_ip(framing)) {
    mask({6, 7});  // the UDP checksum
    header += fabric::kUdpBytes;
  }
  mask({4});  // the BTH's FECN and BECN
  return __builtin_bswap32(
      static_cast<std::uint32_t>(crc32(0, covered.data(), static_cast<uInt>(covered.size()))));
}

namespace {

using fabric::Framing;
using fabric::Opcode;
using fabric::Packet;
using fabric::RdmaHeaders;
using fabric::Service;
using frame_format::Bytes;

// Appends big-endian fields.
struct FrameWriter {
  void put(std::uint64_t value, std::size_t size) const {
    while (size-- > 0) frame.push_back(static_cast<std::uint8_t>(value >> 8 * size));
  }
  void append(Bytes bytes) const { frame.insert(frame.end(), bytes.begin(), bytes.end()); }

  Frame& frame;
};

std::size_t transport_bytes_of(const Packet& packet) {
  return transport_bytes(packet.rdma().opcode, packet.payload_bytes, packet.rdma().service);
}

Gid destination_gid(const fabric::Route& route, const fabric::Groups& groups) {
  if (fabric::is_group(route.destination)) return groups.gid(route.destination);
  if (route.destination != fabric::kNoHost) return gid_of(route.destination, route.is_ipv4);
  return {};
}

void write_lrh(const FrameWriter& out, const Packet& packet) {
  constexpr unsigned kNextIsBth = 2;
  constexpr unsigned kNextIsGrh = 3;
  const fabric::Route& route = packet.route;
  const bool has_grh = route.framing == Framing::kInfiniBandGlobal;
  const std::size_t length =
      fabric::kLrhBytes + (has_grh ? fabric::kGrhBytes : 0) + transport_bytes_of(packet);
  out.put(
      std::uint32_t{route.priority} << 12 | route.service_level << 4 | (has_grh ? kNextIsGrh : kNextIsBth),
      2);
  out.put(lid_of(route.destination), 2);
  out.put(length / 4, 2);
  out.put(lid_of(route.source), 2);
}

void write_ethernet_header(const FrameWriter& out, const fabric::Route& route, const fabric::Groups& groups) {
  constexpr std::uint16_t kRoceV1EtherType = 0x8915;
  constexpr std::uint16_t kIpv6EtherType = 0x86dd;
  constexpr std::array kTypeByFraming{kRoceV1EtherType, frame_format::kIpv4EtherType, kIpv6EtherType};
  out.append(mac_of(destination_gid(route, groups)));
  out.append(mac_of(route.source));
  out.put(kTypeByFraming.at(static_cast<std::size_t>(route.framing)), 2);
}

std::uint32_t traffic_class_of(const Packet& packet) {
  if (!has_ip(packet.route.framing)) return packet.route.traffic_class;
  constexpr std::array<std::uint8_t, 3> kBitsByEcn{0, frame_format::kEcnCapable,
                                                   frame_format::kEcnCongestionExperienced};
  const unsigned dscp = packet.route.traffic_class >> kEcnBits;
  return dscp << kEcnBits | kBitsByEcn.at(static_cast<std::size_t>(packet.ecn));
}

// RFC 1071.
std::uint16_t internet_checksum(Bytes header) {
  std::uint32_t sum = 0;
  for (std::size_t offset = 0; offset < header.size(); offset += 2)
    sum += header[offset] << 8 | header[offset + 1];
  while (sum > UINT16_MAX) sum = (sum >> 16) + (sum & UINT16_MAX);
  return static_cast<std::uint16_t>(~sum);
}

void write_ipv4_header(const FrameWriter& out, const Packet& packet, const Gid& source,
                       const Gid& destination) {
  constexpr std::uint16_t kDontFragment = 0x4000;
  constexpr std::size_t kChecksumOffset = 10;
  const std::size_t start = out.frame.size();
  out.put(frame_format::kIpv4VersionAndLength, 1);
  out.put(traffic_class_of(packet), 1);
  out.put(fabric::kIpv4Bytes + fabric::kUdpBytes + transport_bytes_of(packet), 2);
  out.put(0, 2);  // the identification
  out.put(kDontFragment, 2);
  out.put(packet.route.hop_limit, 1);
  out.put(frame_format::kUdpProtocol, 1);
  out.put(0, 2);  // the checksum, for now
  out.append(std::span(source).last(4));
  out.append(std::span(destination).last(4));
  const std::uint16_t checksum = htobe16(internet_checksum(Bytes(out.frame).subspan(start)));
  std::memcpy(&out.frame[start + kChecksumOffset], &checksum, sizeof checksum);
}

// An IPv4 header, an IPv6 header or a GRH. The last two have the same layout.
void write_network_header(const FrameWriter& out, const Packet& packet, const fabric::Groups& groups) {
  constexpr std::uint32_t kIpVersion = 6;
  constexpr std::uint8_t kBthProtocol = 0x1b;
  const fabric::Route& route = packet.route;
  const Gid source = gid_of(route.source, route.is_ipv4);
  const Gid destination = destination_gid(route, groups);
  if (route.framing == Framing::kRoceV2Ipv4) return write_ipv4_header(out, packet, source, destination);
  const bool has_udp = has_ip(route.framing);
  out.put(kIpVersion << 28 | traffic_class_of(packet) << 20, 4);
  out.put(transport_bytes_of(packet) + (has_udp ? fabric::kUdpBytes : 0), 2);
  out.put(has_udp ? frame_format::kUdpProtocol : kBthProtocol, 1);
  out.put(route.hop_limit, 1);
  out.append(source);
  out.append(destination);
}

void write_udp_header(const FrameWriter& out, const Packet& packet) {
  out.put(packet.route.udp_source_port, 2);
  out.put(kRoceV2Port, 2);
  out.put(fabric::kUdpBytes + transport_bytes_of(packet), 2);
  out.put(0, 2);  // RoCEv2 leaves out the checksum
}

// The bytes that bring the payload to a multiple of four. The unsigned negation wraps on purpose.
unsigned pad_bytes(const Packet& packet) { return -unsigned{packet.payload_bytes} % 4; }

unsigned opcode_byte(const Packet& packet) {
  constexpr unsigned kInfiniBandCnp = 0x80;
  const RdmaHeaders& headers = packet.rdma();
  const auto opcode = static_cast<unsigned>(headers.opcode);
  if (headers.opcode == Opcode::kCnp) return is_infiniband(packet.route.framing) ? kInfiniBandCnp : opcode;
  return static_cast<unsigned>(headers.service) << frame_format::kServiceShift | opcode;
}

void write_bth(const FrameWriter& out, const Packet& packet) {
  constexpr unsigned kMigratedBit = 0x40;
  constexpr unsigned kFecnBit = 0x80;
  constexpr unsigned kBecnBit = 0x40;
  constexpr std::uint16_t kDefaultPartitionKey = 0xffff;
  const RdmaHeaders& headers = packet.rdma();
  const bool is_cnp = headers.opcode == Opcode::kCnp;
  const bool has_fecn =
      is_infiniband(packet.route.framing) && packet.ecn == fabric::Ecn::kCongestionExperienced;
  out.put(opcode_byte(packet), 1);
  out.put((headers.solicited ? frame_format::kSolicitedBit : 0) | (is_cnp ? 0 : kMigratedBit) |
              pad_bytes(packet) << frame_format::kPadCountShift,
          1);
  out.put(kDefaultPartitionKey, 2);
  out.put((has_fecn ? kFecnBit : 0) | (is_cnp ? kBecnBit : 0), 1);
  out.put(headers.destination_qp, 3);
  out.put(headers.ack_request ? frame_format::kAckRequestBit : 0, 1);
  out.put(headers.psn.value(), 3);
}

void write_service_header(const FrameWriter& out, const RdmaHeaders& headers) {
  if (service_header_bytes(headers.service, headers.opcode) == 0) return;
  if (headers.service == Service::kXrc) return out.put(headers.xrc_srq, 4);
  if (headers.service == Service::kDc) {
    out.put(headers.dc.connection, 4);
    out.put(headers.dc.first_psn.value(), 4);
    out.put(headers.dc.access_key, 8);
  } else {
    out.put(headers.qkey, 4);
  }
  out.put(headers.source_qp, 4);
}

// The masks of mlx5's extended atomics have no published place on the wire. A fetch-and-add's field
// boundaries go in the unused compare field, and a compare-and-swap's masks are left out.
void write_atomic_fields(const FrameWriter& out, const fabric::AtomicHeader& atomic) {
  if (const auto* add = std::get_if<fabric::FetchAdd>(&atomic)) {
    out.put(add->addend, 8);
    out.put(add->field_boundaries, 8);
  } else if (const auto* swap = std::get_if<fabric::CompareSwap>(&atomic)) {
    out.put(swap->swap, 8);
    out.put(swap->compare, 8);
  } else if (const auto* result = std::get_if<fabric::AtomicResult>(&atomic)) {
    out.put(result->original, 8);
  }
}

void write_extended_headers(const FrameWriter& out, const RdmaHeaders& headers) {
  const fabric::OpcodeTraits& opcode = traits(headers.opcode);
  write_service_header(out, headers);
  if (frame_format::has_reth(opcode) || opcode.operation == fabric::Operation::kAtomic) {
    out.put(headers.remote.address, 8);
    out.put(headers.remote.rkey, 4);
  }
  if (frame_format::has_reth(opcode)) out.put(headers.remote.length, 4);
  if (frame_format::has_aeth(opcode)) {
    out.put(headers.aeth.syndrome, 1);
    out.put(headers.aeth.msn, 3);
  }
  write_atomic_fields(out, headers.atomic);
  if (opcode.has_immediate) out.put(be32toh(headers.immediate), 4);
  if (opcode.has_invalidate) out.put(headers.invalidate_key, 4);
  if (headers.opcode == Opcode::kCnp) out.frame.resize(out.frame.size() + opcode.extension_bytes);
}

void write_payload(const FrameWriter& out, const Packet& packet) {
  const std::size_t start = out.frame.size();
  out.frame.resize(start + packet.payload_bytes + pad_bytes(packet));
  if (packet.payload != nullptr)
    std::memcpy(out.frame.data() + start, packet.payload->data(), packet.payload_bytes);
}

// InfiniBand's variant CRC (VCRC), section 7.8.2: polynomial 0x100B, and otherwise computed like the ICRC.
std::uint16_t variant_crc(Bytes bytes) {
  constexpr unsigned kReversedPolynomial = 0xd008;
  unsigned crc = UINT16_MAX;
  for (const std::uint8_t byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? kReversedPolynomial : 0);
  }
  return __builtin_bswap16(static_cast<std::uint16_t>(~crc));
}

}  // namespace

Frame encode_frame(const Packet& packet, const fabric::Groups& groups) {
  const Framing framing = packet.route.framing;
  Frame frame;
  frame.reserve(packet.wire_bytes);
  const FrameWriter out{frame};
  if (is_infiniband(framing)) {
    write_lrh(out, packet);
  } else {
    write_ethernet_header(out, packet.route, groups);
  }
  const std::size_t link_header_size = frame.size();
  if (framing != Framing::kInfiniBand) write_network_header(out, packet, groups);
  if (has_ip(framing)) write_udp_header(out, packet);
  write_bth(out, packet);
  write_extended_headers(out, packet.rdma());
  write_payload(out, packet);
  const Bytes bytes(frame);
  out.put(
      frame_format::invariant_crc(framing, bytes.first(link_header_size), bytes.subspan(link_header_size)),
      fabric::kIcrcBytes);
  if (is_infiniband(framing)) out.put(variant_crc(frame), fabric::kVcrcBytes);
  return frame;
}

Frame encode_pause(const Mac& source, unsigned priority, std::uint16_t quanta) {
  constexpr Mac kMacControlAddress{0x01, 0x80, 0xc2, 0x00, 0x00, 0x01};
  constexpr std::uint16_t kMacControlEtherType = 0x8808;
  constexpr std::uint16_t kPfcOpcode = 0x0101;
  constexpr std::size_t kMinFrameBytes = 60;  // without the FCS
  Frame frame;
  const FrameWriter out{frame};
  out.append(kMacControlAddress);
  out.append(source);
  out.put(kMacControlEtherType, 2);
  out.put(kPfcOpcode, 2);
  out.put(fabric::priority_bit(priority), 2);
  for (unsigned index = 0; index < fabric::kPriorities; ++index) out.put(index == priority ? quanta : 0, 2);
  frame.resize(kMinFrameBytes);
  return frame;
}

RouteHeader route_header_of(const Packet& datagram, const fabric::Groups& groups) {
  Frame bytes;
  write_network_header(FrameWriter{bytes}, datagram, groups);
  RouteHeader header{};
  std::ranges::copy_backward(bytes, header.end());
  return header;
}

}  // namespace verbatim::nic
