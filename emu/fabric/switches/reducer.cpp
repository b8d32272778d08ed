#include "emu/fabric/switches/reducer.hpp"

#include <cstring>
#include <utility>

#include "emu/fabric/switches/switch.hpp"

namespace verbatim::fabric {
namespace {

template <class Word>
void add_words(Packet& sum, const Packet& addend) {
  if (sum.payload == nullptr || addend.payload == nullptr) return;
  const std::size_t size = std::min(sum.payload_bytes, addend.payload_bytes);
  for (std::size_t offset = 0; offset + sizeof(Word) <= size; offset += sizeof(Word)) {
    Word total{};
    Word term{};
    std::memcpy(&total, &(*sum.payload)[offset], sizeof(Word));
    std::memcpy(&term, &(*addend.payload)[offset], sizeof(Word));
    total += term;
    std::memcpy(&(*sum.payload)[offset], &total, sizeof(Word));
  }
}

}  // namespace

void Reducer::drop(Packet* packet) {
  switch_.drop(switch_.port(packet->ingress_port), packet, DropReason::kBufferFull);
}

bool Reducer::add(Packet* packet, std::size_t child_count, std::size_t max_slots) {
  const HostId group = packet->route.destination;
  const std::pair key(group, packet->rdma().immediate);
  const auto found = slots_.find(key);
  if (found == slots_.end()) {
    if (child_count == 1) return true;
    if (slots_.size() == max_slots) {
      const auto oldest =
          std::ranges::min_element(slots_, {}, [](const auto& entry) { return entry.second.serial_number; });
      drop(oldest->second.sum);
      slots_.erase(oldest);
    }
    slots_.emplace(key, Slot{.sum = packet,
                             .contributing_ports = {packet->ingress_port},
                             .serial_number = next_serial_number_++});
    return false;
  }

  Slot& slot = found->second;
  if (const bool is_duplicate = !slot.contributing_ports.insert(packet->ingress_port).second; is_duplicate) {
    drop(packet);
    return false;
  }
  if (switch_.groups().reduction(group) == Reduction::kSumInt32) {
    add_words<std::uint32_t>(*packet, *slot.sum);
  } else {
    add_words<float>(*packet, *slot.sum);
  }
  switch_.packets().release(std::exchange(slot.sum, packet));
  if (slot.contributing_ports.size() < child_count) return false;
  slots_.erase(found);
  return true;
}

}  // namespace verbatim::fabric
