// Fuzzes the receipt of Ethernet frames. An external host, which in normal runs relays the frames of a QEMU
// guest, sends them through a switch to an emulated NIC. That NIC has work of its own in progress. The frames
// never leave this process.
#include <zlib.h>

#include "emu/machine/cluster.hpp"
#include "tests/fuzz/peer.hpp"

namespace verbatim::fuzz {
namespace {

using fabric::Opcode;

constexpr std::size_t kIpOffset = fabric::kEthernetHeaderBytes;
constexpr std::size_t kBthEnd = kIpOffset + fabric::kIpv4Bytes + fabric::kUdpBytes + fabric::kBthBytes;
constexpr fabric::HostId kExternalHost = 0;
constexpr fabric::HostId kEmulatedHost = 1;

// Mutations would almost never get these two fields right.
void correct_ip_length_and_icrc(nic::Frame& frame) {
  if (frame.size() < kBthEnd + fabric::kIcrcBytes) return;
  const std::uint16_t length = htobe16(frame.size() - kIpOffset);
  std::memcpy(&frame[kIpOffset + 2], &length, sizeof length);
  nic::Frame covered(fabric::kLrhBytes, 0xff);
  covered.insert(covered.end(), frame.begin() + kIpOffset, frame.end() - fabric::kIcrcBytes);
  // For the ICRC, Annex A17 of the InfiniBand specification replaces with ones the type of service, the TTL,
  // the IP and UDP checksums, and the BTH's byte with FECN and BECN. The offsets count from the IP header.
  for (const std::size_t masked : {1, 8, 10, 11, 26, 27, 32}) covered[fabric::kLrhBytes + masked] = 0xff;
  const auto crc = static_cast<std::uint32_t>(crc32_z(0, covered.data(), covered.size()));
  std::memcpy(&frame[frame.size() - sizeof crc], &crc, sizeof crc);
}

// Returns any opcode. One value in the range is reserved, and it stands for a congestion notification packet
// (CNP), whose own opcode is outside the range.
Opcode choose_opcode(Input& input) {
  const auto opcode =
      static_cast<Opcode>(input.read_below(static_cast<std::size_t>(Opcode::kSendOnlyWithInvalidate) + 1));
  return opcode == Opcode::kReserved ? Opcode::kCnp : opcode;
}

fabric::AtomicHeader atomic_header_for(Opcode opcode) {
  switch (opcode) {
    case Opcode::kFetchAdd: return fabric::FetchAdd{};
    case Opcode::kCompareSwap: return fabric::CompareSwap{};
    case Opcode::kAtomicAcknowledge: return fabric::AtomicResult{};
    default: return {};
  }
}

nic::Frame make_roce_frame(Input& input, fabric::Service service, const EndpointHandles& target) {
  constexpr std::size_t kMaxExtendedHeaderBytes = 32;
  const Opcode opcode = choose_opcode(input);
  const std::uint32_t payload_bytes =
      traits(opcode).carries_data() ? input.pick({256, 0, 8, 188, 1024, 4096}) : 0;
  fabric::Packet packet;
  packet.route = {.source = kExternalHost, .destination = target.host, .hop_limit = 64};
  packet.ecn = input.pick({fabric::Ecn::kCapable, fabric::Ecn::kCongestionExperienced});
  fabric::RdmaHeaders& headers = packet.make_rdma(service, opcode, payload_bytes);
  headers.ack_request = input.read_bool();
  headers.destination_qp = target.qp;
  headers.psn = Peer::kFirstPsn + input.read_below(16);
  headers.aeth.syndrome = input.read();
  headers.remote = {
      .address = target.data, .rkey = target.key, .length = input.pick<std::uint32_t>({256, 0, 8, 512, 768})};
  headers.invalidate_key = target.window;
  headers.qkey = kQkey;
  headers.atomic = atomic_header_for(opcode);

  nic::Frame frame = nic::encode_frame(packet, /*groups=*/{});
  input.maybe_corrupt(std::span(frame).first(std::min(frame.size(), kBthEnd + kMaxExtendedHeaderBytes)));
  if (const bool has_wrong_size = input.read_below(8) == 7; has_wrong_size)
    frame.resize(input.read_below(2 * fabric::kMaxMtu));
  if (const bool has_correct_icrc = input.read_below(8) != 7; has_correct_icrc)
    correct_ip_length_and_icrc(frame);
  return frame;
}

nic::Frame make_arp_request(Input& input) {
  constexpr std::size_t kTargetAddressOffset = 38;
  nic::Frame frame(2 * sizeof(nic::Mac), 0xff);
  frame.insert(frame.end(),
               {0x08, 0x06, 0, 1, 0x08, 0x00, 6, 4, 0, 1});  // from the Ethernet type to the operation
  frame.resize(kTargetAddressOffset);
  frame.insert(frame.end(), {198, 18, 0, 2});  // the IP address of kEmulatedHost
  input.maybe_corrupt(frame);
  return frame;
}

void inject_and_check(machine::ExternalHost& host, const nic::Frame& frame) {
  // A copy has no spare capacity, in which ASan would miss a read beyond the end.
  host.inject(nic::Frame(frame));
  fabric::PacketPool& pool = host.packets();
  fabric::Packet* decoded = nic::decode_frame(frame, pool);
  if (decoded == nullptr) return;
  fabric::Packet* decoded_again = nic::decode_frame(nic::encode_frame(*decoded, /*groups=*/{}), pool);
  ensure(decoded_again != nullptr && decoded_again->payload_bytes == decoded->payload_bytes,
         "a decoded frame can be encoded and decoded again");
  pool.release(decoded);
  pool.release(decoded_again);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using enum fabric::Service;
  Input input(data, size);
  machine::ClusterSpec spec{.topology = fabric::star(2, {.rate = Rate::gbps(100), .delay = 1us})};
  spec.guest_sockets[kExternalHost] = "";  // a cluster only stores the path, and opens no socket
  spec.nic.selective_repeat = input.read_bool();
  spec.nic.out_of_order = input.read_bool();
  machine::Cluster cluster(spec, /*seed=*/1);
  machine::ExternalHost& external_host = cluster.external_hosts().front().second;
  const fabric::Service service = input.pick({kRc, kUc, kUd});
  Peer peer(input, cluster.nic(kEmulatedHost), service);
  peer.connect(input, {.host = kExternalHost, .qp = 17});  // any QP number will do
  // The whole input is also tried as one raw frame.
  inject_and_check(external_host, {data, data + size});
  while (!input.empty()) {
    const std::uint32_t choice = input.read_below(8);
    if (choice < 4) {
      inject_and_check(external_host, make_roce_frame(input, service, peer.names));
    } else if (choice == 4) {
      inject_and_check(external_host, make_arp_request(input));
    } else {
      peer.take_step(input);
    }
    cluster.scheduler().run(/*max_events=*/input.pick({0, 1, 5, 20}));
  }
  cluster.scheduler().run(/*max_events=*/500);
  return 0;
}

}  // namespace verbatim::fuzz
