// The network interfaces of the host's emulated NICs, for the hooks that list interfaces and handle socket
// addresses. These interfaces carry only RDMA traffic. A socket that is given an emulated host's address uses
// the real loopback interface instead: 127.18.0.1 for 198.18.0.1.
#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "emu/protocol/protocol.hpp"

namespace verbatim::preload {

// Finds an interface by its NIC's index in the host, or by its name.
std::optional<protocol::Interface> find_interface(std::uint32_t nic);
std::optional<protocol::Interface> find_interface(std::string_view name);
// The interface's IFF_* flags.
unsigned flags_of(const protocol::Interface& interface);
// Whether an address, in network byte order, is in the emulated fabric's subnet.
bool is_on_fabric(in_addr_t address);
// Answers an SIOCGIF* ioctl about an emulated interface. Returns false for any other ioctl.
bool answer_interface_ioctl(unsigned long command, void* argument);

union AddressStorage {
  sockaddr_storage any;
  sockaddr_in ipv4;
  sockaddr_in6 ipv6;
};
// For an emulated host's address, returns the corresponding loopback address, which it builds in `storage`.
// Any other address is returned unchanged.
const sockaddr* map_to_loopback(const sockaddr* address, socklen_t size, AddressStorage& storage);

}  // namespace verbatim::preload
