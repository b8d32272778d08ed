// In-switch reduction in the manner of SHARP and NVLS, whose own protocols are not published. Every member of
// a reducing multicast group sends the group a datagram. Switches add up the datagrams that have the same
// immediate data, and every member receives the sum.
#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "emu/fabric/packet/packet.hpp"

namespace verbatim::fabric {

class Switch;

class Reducer {
 public:
  explicit Reducer(Switch& owner) : switch_(owner) {}

  // Returns true if the packet is the last of `child_count` contributions, one from each port below this
  // switch in the group's tree, and now holds their sum. Otherwise the reducer has taken the packet. When
  // `max_slots` sums are in progress, the oldest is dropped.
  bool add(Packet* packet, std::size_t child_count, std::size_t max_slots);

 private:
  // A sum in progress.
  struct Slot {
    Packet* sum;
    std::set<std::uint32_t> contributing_ports;
    std::uint64_t serial_number;
  };

  void drop(Packet* packet);

  Switch& switch_;
  std::map<std::pair<HostId, std::uint32_t>, Slot> slots_;  // by group and immediate data
  std::uint64_t next_serial_number_ = 0;
};

}  // namespace verbatim::fabric
