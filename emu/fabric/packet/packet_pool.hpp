// Owns packets and their payload buffers, and reuses them. Each partition of a run has its own pool.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <new>
#include <vector>

#include "emu/fabric/packet/packet.hpp"

namespace verbatim::fabric {

class PacketPool {
 public:
  PacketPool();

  // A packet is released into the pool of the partition where it ends, so one pool can grow while another
  // runs dry. A pool with too many unused packets therefore hands a batch to a shared surplus, from which
  // others refill.
  void share_surplus_with(const PacketPool& other) { surplus_ = other.surplus_; }

  Packet* acquire() {
    if (free_list_ == nullptr) refill();
    Packet* packet = free_list_;
    free_list_ = packet->next;
    --free_count_;
    return new (packet) Packet;
  }
  void release(Packet* packet) {
    if (packet->payload != nullptr) free_payloads_.push_back(packet->payload);
    packet->next = free_list_;
    free_list_ = packet;
    if (++free_count_ == kMaxFree) give_away_batch();
  }
  // The copy has a payload buffer of its own, and holds no credits.
  Packet* copy(const Packet& original);
  // Gives the packet a payload buffer unless it has one.
  Payload& payload_of(Packet& packet);

 private:
  static constexpr std::size_t kBatchSize = 256;
  static constexpr std::size_t kMaxFree = 4 * kBatchSize;
  struct Slab {
    alignas(Packet) std::array<std::byte, kBatchSize * sizeof(Packet)> storage;  // `acquire` initializes it
  };
  struct Surplus;

  void refill();
  void give_away_batch();

  Packet* free_list_ = nullptr;
  std::size_t free_count_ = 0;
  std::shared_ptr<Surplus> surplus_;
  std::vector<Payload*> free_payloads_;
  std::vector<std::unique_ptr<Slab>> slabs_;
  std::vector<std::unique_ptr<Payload>> payloads_;
};

}  // namespace verbatim::fabric
