#include "emu/machine/external_host.hpp"

#include <algorithm>

namespace verbatim::machine {
namespace {

// An ARP request for IPv4 over Ethernet (RFC 826), from the Ethernet type to the operation.
constexpr std::array<std::uint8_t, 10> kArpRequest{0x08, 0x06, 0, 1, 0x08, 0x00, 6, 4, 0, 1};
constexpr std::uint8_t kArpReply = 2;
constexpr std::size_t kIpv4AddressBytes = 4;
constexpr std::size_t kAddressPairBytes = sizeof(nic::Mac) + kIpv4AddressBytes;
constexpr std::size_t kTypeOffset = 2 * sizeof(nic::Mac);
constexpr std::size_t kSenderOffset = kTypeOffset + kArpRequest.size();
constexpr std::size_t kArpFrameBytes = kSenderOffset + 2 * kAddressPairBytes;

}  // namespace

void ExternalHost::inject(std::span<const std::uint8_t> frame) {
  if (frame.size() < kArpFrameBytes) return;
  const auto source_mac = frame.subspan(mac_.size(), mac_.size());
  std::ranges::copy(source_mac, mac_.begin());
  if (std::ranges::equal(frame.subspan(kTypeOffset, kArpRequest.size()), kArpRequest))
    return answer_arp(frame);
  fabric::Packet* packet = nic::decode_frame(frame, packets());
  if (packet == nullptr) return;
  if (packet->route.source != id()) return drop(port_, packet, fabric::DropReason::kNoRoute);
  const unsigned priority = packet->route.priority;
  queues_.at(priority).push(packet);
  port_.offer_later(priority);
}

void ExternalHost::answer_arp(std::span<const std::uint8_t> request) const {
  const auto target_address = request.first(kArpFrameBytes).last<kIpv4AddressBytes>();
  const fabric::HostId host = nic::host_of_ipv4(target_address);
  if (host >= host_count_ || host == id()) return;

  // The reply has the destination and source MAC addresses, the fixed fields, and the MAC and IPv4 addresses
  // of first the answering host and then the asking one.
  nic::Frame reply(mac_.begin(), mac_.end());
  const auto append = [&](const auto& bytes) { reply.insert(reply.end(), bytes.begin(), bytes.end()); };
  append(nic::mac_of(host));
  append(kArpRequest);
  reply.back() = kArpReply;
  append(nic::mac_of(host));
  append(target_address);
  append(request.subspan(kSenderOffset, kAddressPairBytes));
  emit(reply);
}

void ExternalHost::receive(fabric::Port& port, fabric::Packet* packet) {
  if (fabric::Observer* observer = context().observer) observer->delivered(port, *packet);
  nic::Frame frame = nic::encode_frame(*packet, groups());
  // The frame has the emulated NIC's MAC address as its destination, but the external machine has its own.
  if (packet->route.destination == id()) std::ranges::copy(mac_, frame.begin());
  packets().release(packet);
  emit(frame);
}

fabric::Packet* ExternalHost::dequeue(fabric::Port& /*port*/, unsigned priority) {
  return queues_.at(priority).empty() ? nullptr : queues_.at(priority).pop();
}

}  // namespace verbatim::machine
