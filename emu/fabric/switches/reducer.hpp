// In-switch reduction, in the manner of SHARP and NVLS, whose own protocols are not published. Every member
// of a reducing group sends it a datagram. Those with the same immediate data are added up on their way, and
// every member receives the sum.
#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "emu/fabric/link/port.hpp"

namespace verbatim::fabric {

class Switch;

class Reducer {
 public:
  explicit Reducer(Switch& at) : switch_(at) {}

  // True if the packet was the last of so many, and now holds the sum. Otherwise the reducer has taken it.
  // When all slots are in use, the oldest sum is given up.
  bool add(Packet* packet, std::size_t children, std::size_t slots);

 private:
  struct Slot {
    Packet* sum;
    std::set<std::uint32_t> ports;
    std::uint64_t serial;
  };

  Switch& switch_;
  std::map<std::pair<HostId, std::uint32_t>, Slot> slots_;  // by group and immediate data
  std::uint64_t serial_ = 0;
};

}  // namespace verbatim::fabric
