#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace verbatim::test {

struct Path {
  double gbps;
  double delay_ns;
  int links;
  std::uint32_t mtu;
};

// One RDMA write over store-and-forward links: 82 B a packet, a 16 B RETH, padding, and an 86 B ACK.
inline double pencil_ns(const Path& path, std::uint64_t size) {
  std::vector<double> free_at(static_cast<std::size_t>(path.links));
  std::uint64_t sent = 0;
  do {
    const std::uint64_t payload = std::min<std::uint64_t>(path.mtu, size - sent);
    const std::uint64_t wire = 82 + (sent == 0 ? 16 : 0) + (payload + 3) / 4 * 4;
    double arrived = 0;
    for (double& link : free_at)
      arrived = link = std::max(link, arrived) + 8 * static_cast<double>(wire) / path.gbps;
    sent += payload;
  } while (sent < size);
  return free_at.back() + path.links * (2 * path.delay_ns + 8 * 86 / path.gbps);
}

}  // namespace verbatim::test
