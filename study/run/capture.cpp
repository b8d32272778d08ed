// The format is that of draft-ietf-opsawg-pcap, with times in nanoseconds. An InfiniBand packet lies in an
// ERF record, as ibdump writes it, since Wireshark reads no other form.
#include "study/run/capture.hpp"

#include <arpa/inet.h>

#include <cstring>

#include "study/run/run.hpp"

namespace verbatim::study {
namespace {

constexpr std::uint32_t kErfHeaderBytes = 16;
constexpr std::uint32_t kErfInfiniBand = 21;
constexpr std::uint32_t kErfVaryingLength = 4;

void write_words(std::ofstream& stream, std::initializer_list<std::uint32_t> words) {
  stream.write(reinterpret_cast<const char*>(words.begin()), std::ssize(words) * 4);
}

}  // namespace

Capture::Capture(std::filesystem::path file, fabric::LinkLayer layer)
    : file_(std::move(file)),
      stream_(file_, std::ios::binary),
      infiniband_(layer != fabric::LinkLayer::kEthernet) {
  constexpr std::uint32_t kEthernet = 1;
  constexpr std::uint32_t kErf = 197;
  write_words(stream_, {0xa1b23c4d, 4 << 16 | 2, 0, 0, 0xffff, infiniband_ ? kErf : kEthernet});
  finish();
}

void Capture::write(Time time, const nic::Frame& frame) {
  const auto size = static_cast<std::uint32_t>(frame.size());
  const auto seconds = static_cast<std::uint32_t>(time / 1s);
  const auto nanoseconds = static_cast<std::uint32_t>(time % 1s / 1ns);
  const std::uint32_t record = size + (infiniband_ ? kErfHeaderBytes : 0);
  write_words(stream_, {seconds, nanoseconds, record, record});
  if (infiniband_) {
    const auto fraction = static_cast<std::uint32_t>((std::uint64_t{nanoseconds} << 32) / 1'000'000'000);
    write_words(stream_, {fraction, seconds, htonl(kErfInfiniBand << 24 | kErfVaryingLength << 16 | record),
                          htonl(size)});
  }
  stream_.write(reinterpret_cast<const char*>(frame.data()), size);
}

void Capture::add(const fabric::Port& port, const fabric::Packet& packet) {
  write(port.node().now(), nic::encode_frame(packet, port.node().groups()));
}

// Switches are numbered after the hosts, and get their MAC addresses in the same way.
void Capture::add_pause(const fabric::Port& port, unsigned priority, std::uint16_t quanta) {
  write(port.node().now(), nic::encode_pause(nic::mac_of(port.node().id()), priority, quanta));
}

void Capture::finish() {
  if (!stream_.flush())
    throw CannotRun("cannot write " + file_.string() + ": " + std::strerror(errno) +
                    ". Make room, or give --pcap another path");
}

}  // namespace verbatim::study
