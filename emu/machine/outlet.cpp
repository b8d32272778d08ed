#include "emu/machine/outlet.hpp"

#include <algorithm>

namespace verbatim::machine {
namespace {

// From the Ethernet type on: ARP, for IPv4 over Ethernet, a request (RFC 826).
constexpr std::array<std::uint8_t, 10> kArpRequest{0x08, 0x06, 0, 1, 0x08, 0x00, 6, 4, 0, 1};
constexpr std::size_t kType = 12;
constexpr std::size_t kSender = kType + kArpRequest.size();  // a MAC address, then an IP address
constexpr std::size_t kTarget = kSender + 10;
constexpr std::size_t kArpSize = kTarget + 10;

}  // namespace

void Outlet::inject(std::span<const std::uint8_t> frame) {
  if (frame.size() < kArpSize) return;
  std::ranges::copy(frame.subspan(mac_.size(), mac_.size()), mac_.begin());
  if (std::ranges::equal(frame.subspan(kType, kArpRequest.size()), kArpRequest)) return answer_arp(frame);
  fabric::Packet* packet = nic::decode_frame(frame, packets());
  if (packet == nullptr) return;
  if (packet->route.source != id()) return drop(port_, packet, fabric::DropReason::kNoRoute);
  const unsigned priority = packet->route.priority;
  queues_.at(priority).push(packet);
  port_.offer_later(priority);
}

void Outlet::answer_arp(std::span<const std::uint8_t> request) const {
  nic::Gid wanted = nic::gid_of(0, true);
  std::ranges::copy(request.subspan(kArpSize - 4, 4), wanted.end() - 4);
  const fabric::HostId host = nic::host_of(wanted);
  if (host >= hosts_ || host == id()) return;
  nic::Frame reply(mac_.begin(), mac_.end());
  const auto append = [&](const auto& bytes) { reply.insert(reply.end(), bytes.begin(), bytes.end()); };
  append(nic::mac_of(host));
  append(kArpRequest);
  reply.back() = 2;
  append(nic::mac_of(host));
  append(std::span(wanted).last(4));
  append(request.subspan(kSender, kTarget - kSender));
  emit(reply);
}

void Outlet::receive(fabric::Port& port, fabric::Packet* packet) {
  if (medium_.observer != nullptr) medium_.observer->delivered(port, *packet);
  nic::Frame frame = nic::encode_frame(*packet, groups());
  if (packet->route.destination == id()) std::ranges::copy(mac_, frame.begin());
  packets().release(packet);
  emit(frame);
}

fabric::Packet* Outlet::dequeue(fabric::Port& /*port*/, unsigned priority) {
  return queues_.at(priority).empty() ? nullptr : queues_.at(priority).pop();
}

}  // namespace verbatim::machine
