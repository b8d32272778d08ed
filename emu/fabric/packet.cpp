#include "emu/fabric/packet.hpp"

namespace verbatim::fabric {

void PacketPool::grow() {
  for (Packet& packet : *slabs_.emplace_back(std::make_unique<Slab>())) release(&packet);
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
