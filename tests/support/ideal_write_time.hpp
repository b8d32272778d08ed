// Calculates how long an RDMA write takes on an idle path, independently of the simulator, so that tests can
// compare the two.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace verbatim::test {

// A chain of identical store-and-forward links.
struct IdealPath {
  double gbps;
  double delay_ns;  // of each link
  int links;
  std::uint32_t mtu;
};

// Returns the time from the first bit of one RoCEv2 write until the last bit of its ACK has come back.
inline double ideal_write_time_ns(const IdealPath& path, std::uint64_t size) {
  constexpr std::uint64_t kPacketOverheadBytes = 82;  // headers, checksums, preamble and inter-frame gap
  constexpr std::uint64_t kRethBytes = 16;            // only in the first packet
  constexpr std::uint64_t kAckBytes = 86;             // the same overhead, and a 4-byte AETH
  const auto serialization_ns = [&](std::uint64_t bytes) {
    return 8 * static_cast<double>(bytes) / path.gbps;
  };

  // Propagation delays shift all packets alike, so they are added at the end.
  std::vector<double> link_free_at_ns(static_cast<std::size_t>(path.links));
  std::uint64_t sent = 0;
  do {
    const std::uint64_t payload = std::min<std::uint64_t>(path.mtu, size - sent);
    const std::uint64_t padded_payload = (payload + 3) / 4 * 4;
    const std::uint64_t wire_bytes = kPacketOverheadBytes + (sent == 0 ? kRethBytes : 0) + padded_payload;
    double arrival_ns = 0;
    for (double& free_at_ns : link_free_at_ns) {
      free_at_ns = std::max(free_at_ns, arrival_ns) + serialization_ns(wire_bytes);
      arrival_ns = free_at_ns;
    }
    sent += payload;
  } while (sent < size);
  return link_free_at_ns.back() + path.links * (2 * path.delay_ns + serialization_ns(kAckBytes));
}

}  // namespace verbatim::test
