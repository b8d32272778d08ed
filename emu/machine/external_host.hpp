// Connects a machine outside the simulator, such as a QEMU guest, to the fabric in place of one host's NIC.
// That machine uses the host's IPv4 address. Only RoCEv2 crosses, and this class answers ARP for the emulated
// hosts itself.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "emu/fabric/link/port.hpp"
#include "emu/nic/port/frame.hpp"

namespace verbatim::machine {

class ExternalHost final : public fabric::Node {
 public:
  ExternalHost(fabric::Context& context, fabric::HostId host, std::uint32_t host_count)
      : Node(context, host, /*latency=*/Time{}), host_count_(host_count), mac_(nic::mac_of(host)) {}

  fabric::Port& port() { return port_; }
  // Takes an Ethernet frame from the external machine.
  void inject(std::span<const std::uint8_t> frame);
  // Called with each Ethernet frame for the external machine.
  std::function<void(const nic::Frame&)> emit = [](const nic::Frame& /*frame*/) {};

  void receive(fabric::Port& port, fabric::Packet* packet) override;
  fabric::Packet* dequeue(fabric::Port& port, unsigned priority) override;

 private:
  void answer_arp(std::span<const std::uint8_t> request) const;

  std::uint32_t host_count_;
  nic::Mac mac_;  // of the external machine, from its last frame
  fabric::Port port_{*this, 0};
  std::array<fabric::PacketQueue, fabric::kPriorities> queues_;
};

}  // namespace verbatim::machine
