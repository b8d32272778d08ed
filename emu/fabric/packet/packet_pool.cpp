#include "emu/fabric/packet/packet_pool.hpp"

#include <mutex>
#include <span>
#include <utility>

namespace verbatim::fabric {

struct PacketPool::Surplus {
  std::mutex mutex;
  std::vector<Packet*> batches;  // each is a list of kBatchSize free packets
};

PacketPool::PacketPool() : surplus_(std::make_shared<Surplus>()) {}

[[gnu::noinline]] void PacketPool::refill() {
  free_count_ = kBatchSize;
  if (const std::lock_guard lock(surplus_->mutex); !surplus_->batches.empty()) {
    free_list_ = surplus_->batches.back();
    surplus_->batches.pop_back();
    return;
  }
  Slab& slab = *slabs_.emplace_back(std::make_unique_for_overwrite<Slab>());
  Packet* const first = std::launder(reinterpret_cast<Packet*>(slab.storage.data()));
  for (Packet& packet : std::span(first, kBatchSize)) packet.next = std::exchange(free_list_, &packet);
}

void PacketPool::give_away_batch() {
  Packet* const first = free_list_;
  Packet* last = first;
  for (std::size_t count = 1; count < kBatchSize; ++count) last = last->next;
  free_list_ = std::exchange(last->next, nullptr);
  free_count_ -= kBatchSize;
  const std::lock_guard lock(surplus_->mutex);
  surplus_->batches.push_back(first);
}

Packet* PacketPool::copy(const Packet& original) {
  Packet* packet = acquire();
  *packet = original;
  packet->payload = nullptr;
  packet->credit_owner = nullptr;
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
