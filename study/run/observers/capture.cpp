// The format is that of draft-ietf-opsawg-pcap, with times in nanoseconds. An InfiniBand packet lies in an
// ERF record, as ibdump writes it, since Wireshark reads no other form.
#include "study/run/observers/capture.hpp"

#include <arpa/inet.h>

namespace verbatim::study {
namespace {

constexpr std::uint32_t kErfHeaderBytes = 16;
constexpr std::uint32_t kErfInfiniBand = 21;
constexpr std::uint32_t kErfVaryingLength = 4;

void write_words(OutputFile& file, std::initializer_list<std::uint32_t> words) {
  file.write({reinterpret_cast<const char*>(words.begin()), words.size() * sizeof(std::uint32_t)});
}

}  // namespace

Capture::Capture(OutputFile& file, fabric::LinkLayer layer)
    : file_(file), infiniband_(layer != fabric::LinkLayer::kEthernet) {
  constexpr std::uint32_t kEthernet = 1;
  constexpr std::uint32_t kErf = 197;
  write_words(file_, {0xa1b23c4d, 4 << 16 | 2, 0, 0, 0xffff, infiniband_ ? kErf : kEthernet});
}

void Capture::write(Time time, const nic::Frame& frame) {
  const auto size = static_cast<std::uint32_t>(frame.size());
  const auto seconds = static_cast<std::uint32_t>(time / 1s);
  const auto nanoseconds = static_cast<std::uint32_t>(time % 1s / 1ns);
  const std::uint32_t record = size + (infiniband_ ? kErfHeaderBytes : 0);
  write_words(file_, {seconds, nanoseconds, record, record});
  if (infiniband_) {
    const auto fraction = static_cast<std::uint32_t>((std::uint64_t{nanoseconds} << 32) / 1'000'000'000);
    write_words(file_, {fraction, seconds, htonl(kErfInfiniBand << 24 | kErfVaryingLength << 16 | record),
                        htonl(size)});
  }
  file_.write({reinterpret_cast<const char*>(frame.data()), size});
}

void Capture::add(const fabric::Port& port, const fabric::Packet& packet) {
  write(port.node().now(), nic::encode_frame(packet, port.node().groups()));
}

// Switches are numbered after the hosts, and get their MAC addresses in the same way.
void Capture::add_pause(const fabric::Port& port, unsigned priority, std::uint16_t quanta) {
  write(port.node().now(), nic::encode_pause(nic::mac_of(port.node().id()), priority, quanta));
}

}  // namespace verbatim::study
