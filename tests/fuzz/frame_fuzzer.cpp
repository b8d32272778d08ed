// A guest sends Ethernet frames through an outlet and a switch to a NIC, which has work of its own under way.
#include <zlib.h>

#include "emu/machine/cluster.hpp"
#include "tests/fuzz/peer.hpp"

namespace verbatim::fuzz {
namespace {

constexpr std::size_t kIp = 14;
constexpr std::size_t kPayload = kIp + 20 + 8 + 12;

// Corrects the length and the ICRC, which no mutation would get right.
void seal(nic::Frame& frame) {
  if (frame.size() < kPayload + 4) return;
  const std::uint16_t length = htobe16(frame.size() - kIp);
  std::memcpy(&frame[kIp + 2], &length, sizeof length);
  nic::Frame covered(8, 0xff);
  covered.insert(covered.end(), frame.begin() + kIp, frame.end() - 4);
  for (const std::size_t masked : {1, 8, 10, 11, 26, 27, 32}) covered[8 + masked] = 0xff;
  const auto crc = static_cast<std::uint32_t>(crc32_z(0, covered.data(), covered.size()));
  std::memcpy(&frame[frame.size() - sizeof crc], &crc, sizeof crc);
}

nic::Frame roce_frame(Input& input, fabric::Service service, const EndpointHandles& to) {
  fabric::Packet packet;
  packet.route = {.source = 0, .destination = to.host, .hop_limit = 64};
  packet.service = service;
  const std::uint32_t code = input.read_below(fabric::kOpcodeTraits.size());
  packet.opcode = code == 0x15 ? fabric::Opcode::kCnp : static_cast<fabric::Opcode>(code);
  if (traits(packet.opcode).carries_data()) packet.payload_bytes = input.pick({256, 0, 8, 188, 1024, 4096});
  packet.ecn = input.pick({fabric::Ecn::kCapable, fabric::Ecn::kCongestionExperienced});
  packet.ack_request = input.read_bool();
  packet.destination_qp = to.qp;
  packet.psn = Peer::kFirstPsn + input.read_below(16);
  packet.syndrome = input.read();
  packet.virtual_address = to.data;
  packet.rkey = to.key;
  packet.dma_length = input.pick({256, 0, 8, 512, 768});
  packet.immediate = htobe32(to.window);
  packet.header.key = kQkey;
  nic::Frame frame = nic::encode_frame(packet, {});
  input.maybe_corrupt(std::span(frame).first(std::min(frame.size(), kPayload + 32)));
  if (input.read_below(8) == 7) frame.resize(input.read_below(2 * fabric::kMaxMtu));
  if (input.read_below(8) != 7) seal(frame);
  return frame;
}

nic::Frame arp_frame(Input& input) {
  nic::Frame frame(12, 0xff);
  frame.insert(frame.end(), {0x08, 0x06, 0, 1, 0x08, 0x00, 6, 4, 0, 1});
  frame.resize(38);
  frame.insert(frame.end(), {198, 18, 0, 2});
  input.maybe_corrupt(frame);
  return frame;
}

void send(machine::ExternalHost& outlet, const nic::Frame& frame) {
  // A copy has no spare capacity, in which ASan would miss a read.
  outlet.inject(nic::Frame(frame));
  fabric::PacketPool& pool = outlet.packets();
  fabric::Packet* packet = nic::decode_frame(frame, pool);
  if (packet == nullptr) return;
  fabric::Packet* again = nic::decode_frame(nic::encode_frame(*packet, {}), pool);
  ensure(again != nullptr && again->payload_bytes == packet->payload_bytes, "what is read can be written");
  pool.release(packet);
  pool.release(again);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using enum fabric::Service;
  Input input(data, size);
  machine::ClusterSpec spec{fabric::star(2, {Rate::gbps(100), 1us})};
  spec.guest_sockets[0] = "";  // a cluster only notes the path
  spec.nic.selective_repeat = input.read_bool();
  spec.nic.out_of_order = input.read_bool();
  machine::Cluster cluster(spec, 1);
  machine::ExternalHost& outlet = cluster.external_hosts().front().second;
  const fabric::Service service = input.pick({kRc, kUc, kUd});
  Peer peer(input, cluster.nic(1), service);
  peer.connect(input, {.host = 0, .qp = 17});
  send(outlet, {data, data + size});
  while (!input.empty()) {
    if (const std::uint32_t step = input.read_below(8); step < 5) {
      send(outlet, step < 4 ? roce_frame(input, service, peer.names) : arp_frame(input));
    } else {
      peer.act(input);
    }
    cluster.scheduler().run(input.pick({0, 1, 5, 20}));
  }
  cluster.scheduler().run(500);
  return 0;
}

}  // namespace verbatim::fuzz
