// Packets that have come before their turn, by their place in a QP's sequence.
#pragma once

#include <cstdint>
#include <map>

#include "emu/fabric/packet/packet.hpp"

namespace verbatim::nic {

struct EarlyPackets {
  // A peer that has gone is asked so many times, at doubling intervals.
  static constexpr unsigned kMostRounds = 6;

  explicit EarlyPackets(fabric::PacketPool& owner) : pool(owner) {}
  EarlyPackets(const EarlyPackets&) = delete;
  EarlyPackets& operator=(const EarlyPackets&) = delete;
  ~EarlyPackets() { clear(); }

  void drop_first() {
    pool.release(packets.begin()->second);
    packets.erase(packets.begin());
  }
  void clear() {
    while (!packets.empty()) drop_first();
  }

  fabric::PacketPool& pool;
  std::map<std::uint64_t, fabric::Packet*> packets;

  // The timer that tells a lost packet from a late one.
  bool timing = false;
  unsigned rounds = 0;        // without progress
  std::uint64_t reached = 0;  // when it was started: the place whose turn it was,
  std::uint64_t horizon = 0;  // and the furthest one that had come
};

}  // namespace verbatim::nic
