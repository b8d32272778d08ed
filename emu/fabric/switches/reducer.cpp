#include "emu/fabric/switches/reducer.hpp"

#include <cstring>
#include <utility>

#include "emu/fabric/switches/switch.hpp"

namespace verbatim::fabric {
namespace {

template <class T>
void add_words(Packet& sum, const Packet& other) {
  if (sum.payload == nullptr || other.payload == nullptr) return;
  for (std::size_t at = 0; at + sizeof(T) <= std::min(sum.payload_bytes, other.payload_bytes);
       at += sizeof(T)) {
    T one{};
    T two{};
    std::memcpy(&one, &(*sum.payload)[at], sizeof(T));
    std::memcpy(&two, &(*other.payload)[at], sizeof(T));
    one += two;
    std::memcpy(&(*sum.payload)[at], &one, sizeof(T));
  }
}

}  // namespace

bool Reducer::add(Packet* packet, std::size_t children, std::size_t slots) {
  const auto give_up = [&](Packet* lost) {
    switch_.drop(switch_.port(lost->ingress_port), lost, DropReason::kBufferFull);
  };
  const std::pair key(packet->route.destination, packet->immediate);
  auto found = slots_.find(key);
  if (found == slots_.end()) {
    if (children == 1) return true;
    if (slots_.size() == slots) {
      const auto oldest =
          std::ranges::min_element(slots_, {}, [](const auto& entry) { return entry.second.serial; });
      give_up(oldest->second.sum);
      slots_.erase(oldest);
    }
    slots_.emplace(key, Slot{packet, {packet->ingress_port}, serial_++});
    return false;
  }
  Slot& slot = found->second;
  if (!slot.ports.insert(packet->ingress_port).second) {
    give_up(packet);
    return false;
  }
  if (switch_.groups().reduction(key.first) == Reduction::kSumInt32) {
    add_words<std::uint32_t>(*packet, *slot.sum);
  } else {
    add_words<float>(*packet, *slot.sum);
  }
  switch_.packets().release(std::exchange(slot.sum, packet));
  if (slot.ports.size() < children) return false;
  slots_.erase(found);
  return true;
}

}  // namespace verbatim::fabric
