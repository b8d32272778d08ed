// Prefetches what a port, a switch or a NIC will read for a packet. In a fabric of thousands of hosts, that
// state is not in the cache when an event needs it. This is tuning only: it changes no result, and a wrong
// guess only costs time. docs/performance.md gives the gain.
#pragma once

#include <cstdint>

#include "emu/sim/prefetch.hpp"

namespace verbatim::machine {

class PacketPrefetcher final : public sim::Prefetcher {
 public:
  // The nodes below `nic_count` must be NICs, and all others switches.
  explicit PacketPrefetcher(std::uint32_t nic_count) : nic_count_(nic_count) {}

  void prefetch(const sim::Event& event, unsigned depth) const override;

 private:
  std::uint32_t nic_count_;
};

}  // namespace verbatim::machine
