#include "emu/fabric/packet/packet.hpp"

#include <mutex>
#include <new>
#include <span>
#include <utility>

namespace verbatim::fabric {

struct PacketPool::Depot {
  std::mutex mutex;
  std::vector<Packet*> batches;
};

std::shared_ptr<PacketPool::Depot> PacketPool::make_depot() { return std::make_shared<Depot>(); }

void PacketPool::refill() {
  spare_ = kBatch;
  if (const std::lock_guard lock(depot_->mutex); !depot_->batches.empty()) {
    free_ = depot_->batches.back();
    return depot_->batches.pop_back();
  }
  Slab& slab = *slabs_.emplace_back(std::make_unique_for_overwrite<Slab>());
  for (Packet& packet : std::span(std::launder(reinterpret_cast<Packet*>(slab.room.data())), kBatch))
    packet.next = std::exchange(free_, &packet);
}

void PacketPool::give_batch() {
  Packet* last = free_;
  for (std::size_t count = 1; count < kBatch; ++count) last = last->next;
  spare_ -= kBatch;
  const std::lock_guard lock(depot_->mutex);
  depot_->batches.push_back(std::exchange(free_, std::exchange(last->next, nullptr)));
}

Packet* PacketPool::copy(const Packet& original) {
  Packet* packet = acquire();
  *packet = original;
  packet->payload = nullptr;
  packet->creditor = nullptr;
  if (original.payload != nullptr) payload_of(*packet) = *original.payload;
  return packet;
}

Payload& PacketPool::payload_of(Packet& packet) {
  if (packet.payload != nullptr) return *packet.payload;
  if (free_payloads_.empty()) {
    packet.payload = payloads_.emplace_back(std::make_unique<Payload>()).get();
  } else {
    packet.payload = free_payloads_.back();
    free_payloads_.pop_back();
  }
  return *packet.payload;
}

}  // namespace verbatim::fabric
