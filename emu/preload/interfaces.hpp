#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "emu/protocol/protocol.hpp"

namespace verbatim::preload {

// The network interfaces of this host's emulated NICs, by the NIC's index or by name.
std::optional<protocol::Interface> find_interface(std::uint32_t nic);
std::optional<protocol::Interface> find_interface(std::string_view name);
unsigned flags_of(const protocol::Interface& interface);
bool is_on_fabric(in_addr_t address);
// False unless it is a question about one of them.
bool answer_interface_ioctl(unsigned long command, void* argument);

union AddressRoom {
  sockaddr_storage any;
  sockaddr_in6 ipv6;
};
// The address itself, or if it is an emulated host's, its twin on the loopback, built in `room`.
const sockaddr* on_loopback(const sockaddr* address, socklen_t size, AddressRoom& room);

}  // namespace verbatim::preload
