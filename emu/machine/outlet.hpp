// A port of the fabric that leads to a machine outside the simulator, in place of a host's NIC. That machine
// has the host's IPv4 address. Only RoCEv2 crosses; the outlet answers ARP for the other hosts itself.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "emu/fabric/link/port.hpp"
#include "emu/nic/port/frame.hpp"

namespace verbatim::machine {

class Outlet final : public fabric::Node {
 public:
  Outlet(fabric::Medium& medium, fabric::HostId host, std::uint32_t hosts)
      : Node(medium, host, {}), hosts_(hosts), mac_(nic::mac_of(host)) {}

  fabric::Port& port() { return port_; }
  // An Ethernet frame from outside.
  void inject(std::span<const std::uint8_t> frame);
  std::function<void(const nic::Frame&)> emit = [](const nic::Frame& /*frame*/) {};

  void receive(fabric::Port& port, fabric::Packet* packet) override;
  fabric::Packet* dequeue(fabric::Port& port, unsigned priority) override;

 private:
  void answer_arp(std::span<const std::uint8_t> request) const;

  std::uint32_t hosts_;
  nic::Mac mac_;  // of the machine outside, as last seen
  fabric::Port port_{*this, 0};
  std::array<fabric::PacketQueue, fabric::kPriorities> queues_;
};

}  // namespace verbatim::machine
