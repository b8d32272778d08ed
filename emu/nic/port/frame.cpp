// The layouts are those of the InfiniBand specification, volume 1, chapters 7 to 9 and annexes A16 and A17.
#include "emu/nic/port/frame.hpp"

#include <endian.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>

namespace verbatim::nic {
namespace {

using fabric::Ecn;
using fabric::Framing;
using fabric::Opcode;
using fabric::Operation;
using fabric::Packet;
using fabric::Service;
using Octets = std::span<const std::uint8_t>;

constexpr std::size_t kEthernet = 14;
constexpr std::size_t kLrh = 8;
constexpr std::size_t kIpv4 = 20;
constexpr std::size_t kGrh = 40;
constexpr std::size_t kUdp = 8;
constexpr std::size_t kBth = 12;
constexpr std::size_t kIcrc = 4;
constexpr std::size_t kShortestEthernetFrame = 60;
constexpr std::uint16_t kIpv4Type = 0x0800;
constexpr std::uint8_t kUdpProtocol = 17;
constexpr std::uint8_t kBthProtocol = 0x1b;
constexpr std::uint16_t kDefaultPartition = 0xffff;

// Both move big-endian fields of so many bytes, so that one description of the headers serves both ways.
struct Writer {
  Frame& frame;
  void field(std::uint64_t value, std::size_t bytes) const {
    while (bytes-- > 0) frame.push_back(static_cast<std::uint8_t>(value >> 8 * bytes));
  }
  void append(Octets bytes) const { frame.insert(frame.end(), bytes.begin(), bytes.end()); }
};

struct Reader {
  Octets rest;
  std::uint64_t take(std::size_t bytes) {
    std::uint64_t value = 0;
    for (const std::uint8_t byte : rest.first(bytes)) value = value << 8 | byte;
    rest = rest.subspan(bytes);
    return value;
  }
  template <class T>
  void field(T& value, std::size_t bytes) {
    value = static_cast<T>(take(bytes));
  }
};

// Those behind the BTH. `immediate` is in host order.
template <class Stream, class Fields>
void extension_headers(Stream& stream, Fields& packet, std::uint32_t& immediate) {
  const fabric::OpcodeTraits& kind = traits(packet.opcode);
  if (service_header_bytes(packet.service, packet.opcode) > 0) {
    if (packet.service == Service::kXrc) {
      stream.field(packet.header.xrc_srq, 4);
    } else {
      stream.field(packet.header.key, packet.service == Service::kDc ? 8 : 4);
      stream.field(packet.header.source_qp, 4);
    }
  }
  const bool atomic = kind.operation == Operation::kAtomic;
  if (atomic || (kind.first && (kind.operation == Operation::kWrite || kind.operation == Operation::kRead))) {
    stream.field(packet.virtual_address, 8);
    stream.field(packet.rkey, 4);
    if (!atomic) stream.field(packet.dma_length, 4);
  }
  if (kind.is_response() && kind.extension_bytes > 0) {
    stream.field(packet.syndrome, 1);
    stream.field(packet.msn, 3);
  }
  if (atomic || packet.opcode == Opcode::kAtomicAcknowledge) stream.field(packet.atomic.swap_or_add, 8);
  if (atomic) stream.field(packet.atomic.compare, 8);
  if (kind.immediate || kind.invalidate) stream.field(immediate, 4);
}

std::size_t transport_bytes(const Packet& packet) {
  return kBth + service_header_bytes(packet.service, packet.opcode) + traits(packet.opcode).extension_bytes +
         ((packet.payload_bytes + 3U) & ~3U) + kIcrc;
}

Gid destination_of(const fabric::Route& route, const fabric::Groups& groups) {
  if (fabric::is_group(route.destination)) return groups.gid(route.destination);
  if (route.destination != fabric::kNoHost) return gid_of(route.destination, route.ipv4);
  return {};
}

// The GRH, or the IP header.
void write_network(const Writer& out, const Packet& packet, const fabric::Groups& groups) {
  constexpr std::array<std::uint8_t, 3> kEcnBits{0b00, 0b10, 0b11};
  const fabric::Route& route = packet.route;
  const Gid source = gid_of(route.source, route.ipv4);
  const Gid destination = destination_of(route, groups);
  const bool ip = has_ip(route.framing);
  const std::uint32_t traffic_class =
      ip ? (route.traffic_class & 0xfcU) | kEcnBits.at(static_cast<std::size_t>(packet.ecn))
         : route.traffic_class;
  const std::size_t length = transport_bytes(packet) + (ip ? kUdp : 0);
  if (route.framing != Framing::kRoceV2Ipv4) {
    out.field(6U << 28 | traffic_class << 20, 4);
    out.field(length, 2);
    out.field(ip ? kUdpProtocol : kBthProtocol, 1);
    out.field(route.hop_limit, 1);
    out.append(source);
    return out.append(destination);
  }
  const std::size_t start = out.frame.size();
  out.field(0x4500 | traffic_class, 2);
  out.field(kIpv4 + length, 2);
  out.field(0x4000, 4);  // an ID of 0, and "don't fragment"
  out.field(std::uint32_t{route.hop_limit} << 24 | kUdpProtocol << 16, 4);
  out.append(std::span(source).last(4));
  out.append(std::span(destination).last(4));
  std::uint64_t sum = 0;
  for (Reader words{Octets(out.frame).subspan(start)}; !words.rest.empty();) sum += words.take(2);
  sum = ~(1 + (sum - 1) % 0xffff);
  out.frame[start + 10] = static_cast<std::uint8_t>(sum >> 8);
  out.frame[start + 11] = static_cast<std::uint8_t>(sum);
}

void write_transport(const Writer& out, const Packet& packet) {
  constexpr unsigned kMigrated = 0x40;
  const bool cnp = packet.opcode == Opcode::kCnp;
  const unsigned pad = -unsigned{packet.payload_bytes} & 3;
  constexpr unsigned kInfiniBandCnp = 0x80;
  const unsigned code =
      (cnp ? 0 : static_cast<unsigned>(packet.service) << 5) | static_cast<unsigned>(packet.opcode);
  out.field(cnp && is_infiniband(packet.route.framing) ? kInfiniBandCnp : code, 1);
  out.field((packet.solicited ? 0x80 : 0) | (cnp ? 0 : kMigrated) | pad << 4, 1);
  out.field(kDefaultPartition, 2);
  const bool fecn = is_infiniband(packet.route.framing) && packet.ecn == Ecn::kCongestionExperienced;
  out.field((fecn ? 0x80U << 24 : 0) | (cnp ? 0x40U << 24 : 0) | packet.destination_qp,
            4);  // a CNP has BECN set
  out.field((packet.ack_request ? 1U << 31 : 0) | packet.psn.value(), 4);
  if (packet.service == Service::kDc && service_header_bytes(packet.service, packet.opcode) > 0) {
    out.field(packet.header.connection, 4);
    out.field(packet.header.first_psn.value(), 4);
  }
  std::uint32_t immediate = be32toh(packet.immediate);
  extension_headers(out, packet, immediate);
  const std::size_t start = out.frame.size();
  out.frame.resize(start + (cnp ? traits(packet.opcode).extension_bytes : packet.payload_bytes + pad));
  if (packet.payload != nullptr)
    std::memcpy(out.frame.data() + start, packet.payload->data(), packet.payload_bytes);
}

// `bytes` run from the end of the link header to the last pad byte. Fields that may change on the way count
// as ones, and so does the LRH of a packet that may cross a router, which RoCE lacks and yet counts.
std::uint32_t invariant_crc(Framing framing, Octets local_header, Octets bytes) {
  Frame covered(kLrh, 0xff);
  if (framing == Framing::kInfiniBand) {
    std::ranges::copy(local_header, covered.begin());
    covered[0] |= 0xf0;
  }
  covered.insert(covered.end(), bytes.begin(), bytes.end());
  std::size_t at = kLrh;
  if (framing == Framing::kRoceV2Ipv4) {
    covered[at + 1] = covered[at + 8] = covered[at + 10] = covered[at + 11] = 0xff;
    at += kIpv4;
  } else if (framing != Framing::kInfiniBand) {
    covered[at] |= 0x0f;
    covered[at + 1] = covered[at + 2] = covered[at + 3] = covered[at + 7] = 0xff;
    at += kGrh;
  }
  if (has_ip(framing)) {
    covered[at + 6] = covered[at + 7] = 0xff;
    at += kUdp;
  }
  covered[at + 4] = 0xff;
  return static_cast<std::uint32_t>(crc32(0, covered.data(), static_cast<uInt>(covered.size())));
}

// Polynomial 0x100B, and otherwise as the ICRC.
std::uint16_t variant_crc(Octets bytes) {
  unsigned crc = 0xffff;
  for (const std::uint8_t byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? 0xd008U : 0);
  }
  return static_cast<std::uint16_t>(~crc);
}

void write_link(const Writer& out, const Packet& packet, const fabric::Groups& groups) {
  const fabric::Route& route = packet.route;
  if (is_infiniband(route.framing)) {
    const bool global = route.framing == Framing::kInfiniBandGlobal;
    out.field(std::uint32_t{route.priority} << 12 | route.service_level << 4 | (global ? 3 : 2), 2);
    out.field(lid_of(route.destination), 2);
    out.field((kLrh + (global ? kGrh : 0) + transport_bytes(packet)) / 4, 2);
    return out.field(lid_of(route.source), 2);
  }
  constexpr std::array<std::uint16_t, 3> kTypes{0x8915, kIpv4Type, 0x86dd};
  out.append(mac_of(destination_of(route, groups)));
  out.append(mac_of(route.source));
  out.field(kTypes.at(static_cast<std::size_t>(route.framing)), 2);
}

fabric::HostId read_host(Reader& in) {
  Gid gid = gid_of(0, true);
  for (std::uint8_t& byte : std::span(gid).last(4)) in.field(byte, 1);
  return host_of(gid);
}

// Leaves `in` at the payload.
bool read_headers(Reader& in, Packet& packet) {
  fabric::Route& route = packet.route;
  if (in.take(1) != 0x45) return false;
  in.field(route.traffic_class, 1);
  route.priority = route.traffic_class >> 5;
  if (const unsigned ecn = route.traffic_class & 3; ecn != 0)
    packet.ecn = ecn == 3 ? Ecn::kCongestionExperienced : Ecn::kCapable;
  if ((in.take(6) & 0x3fff) != 0) return false;  // a fragment
  in.field(route.hop_limit, 1);
  if (in.take(3) >> 16 != kUdpProtocol) return false;
  route.source = read_host(in);
  route.destination = read_host(in);
  in.field(route.udp_source_port, 2);
  if (in.take(6) >> 32 != kRoceV2Port || route.source == fabric::kNoHost ||
      route.destination == fabric::kNoHost)
    return false;

  const std::uint64_t code = in.take(1);
  const bool cnp = code == static_cast<std::uint64_t>(Opcode::kCnp);
  packet.service = cnp ? Service::kRc : static_cast<Service>(code >> 5);
  packet.opcode = static_cast<Opcode>(cnp ? code : code & 0x1f);
  if (packet.service > Service::kUd || packet.opcode == Opcode{0x15} ||
      (!cnp && packet.opcode > Opcode::kSendOnlyWithInvalidate))
    return false;
  const std::uint64_t flags = in.take(3) >> 16;
  packet.solicited = (flags & 0x80) != 0;
  packet.destination_qp = in.take(4) & 0xffffff;
  packet.ack_request = (in.take(1) & 0x80) != 0;
  packet.psn = fabric::Psn(in.take(3));
  const std::size_t pad = flags >> 4 & 3;
  const std::size_t around =
      service_header_bytes(packet.service, packet.opcode) + traits(packet.opcode).extension_bytes + pad;
  if (in.rest.size() < around ||
      in.rest.size() - around > (traits(packet.opcode).carries_data() ? fabric::kLargestMtu : 0))
    return false;
  packet.payload_bytes = static_cast<std::uint16_t>(in.rest.size() - around);
  std::uint32_t immediate = 0;
  extension_headers(in, packet, immediate);
  packet.immediate = htobe32(immediate);
  packet.msn &= 0xffffff;
  packet.header.source_qp &= 0xffffff;
  if (traits(packet.opcode).operation != Operation::kAtomic) return true;
  packet.dma_length = 8;
  packet.atomic.swap_mask = packet.atomic.compare_mask = UINT64_MAX;
  if (packet.opcode == Opcode::kFetchAdd) packet.atomic.compare = 0;
  return true;
}

}  // namespace

Frame encode_frame(const Packet& packet, const fabric::Groups& groups) {
  const Framing framing = packet.route.framing;
  Frame frame;
  frame.reserve(packet.wire_bytes);
  const Writer out{frame};
  write_link(out, packet, groups);
  const std::size_t link = frame.size();
  if (framing != Framing::kInfiniBand) write_network(out, packet, groups);
  if (has_ip(framing)) {
    out.field(std::uint32_t{packet.route.udp_source_port} << 16 | kRoceV2Port, 4);
    out.field((kUdp + transport_bytes(packet)) << 16, 4);
  }
  write_transport(out, packet);
  out.field(__builtin_bswap32(invariant_crc(framing, Octets(frame).first(link), Octets(frame).subspan(link))),
            kIcrc);
  if (is_infiniband(framing)) out.field(__builtin_bswap16(variant_crc(frame)), 2);
  return frame;
}

Frame encode_pause(const Mac& source, unsigned priority, std::uint16_t quanta) {
  Frame frame{0x01, 0x80, 0xc2, 0x00, 0x00, 0x01};
  const Writer out{frame};
  out.append(source);
  out.field(0x8808'0101, 4);  // MAC control, class-based flow control
  out.field(1U << priority, 2);
  for (unsigned each = 0; each < fabric::kPriorities; ++each) out.field(each == priority ? quanta : 0, 2);
  frame.resize(kShortestEthernetFrame);
  return frame;
}

Packet* decode_frame(Octets frame, fabric::PacketPool& pool) {
  constexpr std::size_t kLeast = kIpv4 + kUdp + kBth + kIcrc;
  if (frame.size() < kEthernet + kLeast || Reader{frame.subspan(kEthernet - 2)}.take(2) != kIpv4Type)
    return nullptr;
  const std::size_t length = Reader{frame.subspan(kEthernet + 2)}.take(2);
  if (length < kLeast || length > frame.size() - kEthernet) return nullptr;
  const Octets covered = frame.subspan(kEthernet, length - kIcrc);
  Packet fields;
  Reader in{covered};
  if (!read_headers(in, fields) || Reader{frame.subspan(kEthernet + covered.size())}.take(kIcrc) !=
                                       __builtin_bswap32(invariant_crc(Framing::kRoceV2Ipv4, {}, covered)))
    return nullptr;
  fields.wire_bytes = static_cast<std::uint16_t>(
      wire_size(fields.route.framing, fields.opcode, fields.payload_bytes, fields.service));
  Packet* packet = pool.copy(fields);
  if (fields.payload_bytes > 0)
    std::memcpy(pool.payload_of(*packet).data(), in.rest.data(), fields.payload_bytes);
  return packet;
}

RouteHeader route_header_of(const Packet& datagram, const fabric::Groups& groups) {
  Frame bytes;
  write_network(Writer{bytes}, datagram, groups);
  RouteHeader header{};
  std::ranges::copy_backward(bytes, header.end());
  return header;
}

}  // namespace verbatim::nic
