// The file format is that of draft-ietf-opsawg-pcap, with timestamps in nanoseconds. Each InfiniBand packet
// is wrapped in an ERF (Extensible Record Format) record, as ibdump does, because Wireshark reads no other
// form.
#include "study/run/observers/pcap_writer.hpp"

#include <arpa/inet.h>

namespace verbatim::study {
namespace {

constexpr std::uint32_t kPcapNanosecondMagic = 0xa1b23c4d;
constexpr std::uint32_t kPcapVersion = 4 << 16 | 2;  // Version 2.4, as two little-endian 16-bit fields.
constexpr std::uint32_t kPcapReserved = 0;
constexpr std::uint32_t kPcapSnapLength = 0xffff;
constexpr std::uint32_t kLinkTypeEthernet = 1;
constexpr std::uint32_t kLinkTypeErf = 197;

constexpr std::uint32_t kErfHeaderBytes = 16;
constexpr std::uint32_t kErfTypeInfiniBand = 21;
constexpr std::uint32_t kErfFlagVaryingLength = 4;

void write_words(OutputFile& file, std::initializer_list<std::uint32_t> words) {
  file.write({reinterpret_cast<const char*>(words.begin()), words.size() * sizeof(std::uint32_t)});
}

}  // namespace

PcapWriter::PcapWriter(OutputFile& file, fabric::LinkLayer layer)
    : file_(file), is_infiniband_(layer != fabric::LinkLayer::kEthernet) {
  const std::uint32_t link_type = is_infiniband_ ? kLinkTypeErf : kLinkTypeEthernet;
  write_words(file_,
              {kPcapNanosecondMagic, kPcapVersion, kPcapReserved, kPcapReserved, kPcapSnapLength, link_type});
}

void PcapWriter::write_frame(Time time, const nic::Frame& frame) {
  const auto frame_bytes = static_cast<std::uint32_t>(frame.size());
  const auto seconds = static_cast<std::uint32_t>(time / 1s);
  const auto nanoseconds = static_cast<std::uint32_t>(time % 1s / 1ns);
  const std::uint32_t record_bytes = frame_bytes + (is_infiniband_ ? kErfHeaderBytes : 0);
  // The captured length and the original length are equal, since no frame is truncated.
  write_words(file_, {seconds, nanoseconds, record_bytes, record_bytes});
  if (is_infiniband_) {
    // An ERF timestamp is a little-endian 32.32 fixed-point number of seconds. The other fields are
    // big-endian.
    const auto fraction = static_cast<std::uint32_t>((std::uint64_t{nanoseconds} << 32) / 1'000'000'000);
    const std::uint32_t type_flags_length =
        kErfTypeInfiniBand << 24 | kErfFlagVaryingLength << 16 | record_bytes;
    write_words(file_, {fraction, seconds, htonl(type_flags_length), htonl(frame_bytes)});
  }
  file_.write({reinterpret_cast<const char*>(frame.data()), frame_bytes});
}

void PcapWriter::write_packet(const fabric::Port& port, const fabric::Packet& packet) {
  write_frame(port.node().now(), nic::encode_frame(packet, port.node().groups()));
}

// A switch derives its MAC address from its node id, as a NIC does. Switches are numbered after all NICs, so
// the addresses never collide.
void PcapWriter::write_pause(const fabric::Port& port, unsigned priority, std::uint16_t quanta) {
  write_frame(port.node().now(), nic::encode_pause(nic::mac_of(port.node().id()), priority, quanta));
}

}  // namespace verbatim::study
