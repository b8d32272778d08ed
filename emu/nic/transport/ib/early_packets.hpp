// Holds copies of the packets that have arrived ahead of their turn, sorted by their position in the sequence.
#pragma once

#include <cstdint>
#include <map>

#include "emu/fabric/packet/packet_pool.hpp"

namespace verbatim::nic {

class EarlyPackets {
 public:
  struct Entry {
    fabric::Packet* packet;
    bool is_in_memory;  // its payload has been placed already, and the copy has none
  };

  explicit EarlyPackets(fabric::PacketPool& pool) : pool_(pool) {}
  EarlyPackets(const EarlyPackets&) = delete;
  EarlyPackets& operator=(const EarlyPackets&) = delete;
  ~EarlyPackets() { clear(); }

  const std::map<std::uint64_t, Entry>& entries() const { return entries_; }
  bool empty() const { return entries_.empty(); }
  bool contains(std::uint64_t position) const { return entries_.contains(position); }
  const auto& front() const { return *entries_.begin(); }
  const auto& back() const { return *entries_.rbegin(); }

  void add(std::uint64_t position, const fabric::Packet& packet, bool is_in_memory = false) {
    fabric::Packet kept = packet;
    if (is_in_memory) kept.payload = nullptr;
    entries_.emplace(position, Entry{.packet = pool_.copy(kept), .is_in_memory = is_in_memory});
  }
  void pop_front() {
    pool_.release(front().second.packet);
    entries_.erase(entries_.begin());
  }
  void clear() {
    while (!empty()) pop_front();
  }

 private:
  fabric::PacketPool& pool_;
  std::map<std::uint64_t, Entry> entries_;
};

}  // namespace verbatim::nic
