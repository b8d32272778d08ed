// The format is that of draft-ietf-opsawg-pcap, with times in nanoseconds.
#include "study/run/capture.hpp"

#include <cstring>

#include "study/run/run.hpp"

namespace verbatim::study {
namespace {

void write_words(std::ofstream& stream, std::initializer_list<std::uint32_t> words) {
  stream.write(reinterpret_cast<const char*>(words.begin()), std::ssize(words) * 4);
}

}  // namespace

Capture::Capture(std::filesystem::path file, fabric::LinkLayer layer)
    : file_(std::move(file)), stream_(file_, std::ios::binary) {
  constexpr std::uint32_t kEthernet = 1;
  constexpr std::uint32_t kInfiniBand = 247;
  write_words(stream_, {0xa1b23c4d, 4 << 16 | 2, 0, 0, 0xffff,
                        layer == fabric::LinkLayer::kEthernet ? kEthernet : kInfiniBand});
  finish();
}

void Capture::write(Time time, const nic::Frame& frame) {
  const auto size = static_cast<std::uint32_t>(frame.size());
  write_words(stream_, {static_cast<std::uint32_t>(time / 1s), static_cast<std::uint32_t>(time % 1s / 1ns),
                        size, size});
  stream_.write(reinterpret_cast<const char*>(frame.data()), size);
}

void Capture::add(const fabric::Port& port, const fabric::Packet& packet) {
  write(port.node().now(), nic::encode_frame(packet, port.node().groups()));
}

// Switches are numbered after the hosts, and get their MAC addresses in the same way.
void Capture::add_pause(const fabric::Port& port, unsigned priority, bool pause) {
  write(port.node().now(), nic::encode_pause(nic::mac_of(port.node().id()), priority, pause));
}

void Capture::finish() {
  if (!stream_.flush())
    throw CannotRun("cannot write " + file_.string() + ": " + std::strerror(errno) +
                    ". Make room, or give --pcap another path");
}

}  // namespace verbatim::study
