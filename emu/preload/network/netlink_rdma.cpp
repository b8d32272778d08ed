// Answers NETLINK_RDMA requests about the emulated devices and their ports, for the `rdma` tool and
// libibverbs. The request for character devices (RDMA_NLDEV_CMD_GET_CHARDEV) is refused, as on an older
// kernel, so libibverbs finds those through sysfs.
#include <rdma/rdma_netlink.h>

#include <cerrno>
#include <cstdio>

#include "emu/preload/network/interfaces.hpp"
#include "emu/preload/network/netlink.hpp"

namespace verbatim::preload::netlink {
namespace {

using protocol::Interface;

constexpr std::uint32_t kOnlyPort = 1;

void begin_device_message(Response& response, const Request& request, std::uint32_t nic) {
  std::array<char, 16> name{};
  std::snprintf(name.data(), name.size(), "mlx5_%u", nic);
  response.begin_message(request.header.nlmsg_type)
      .add_attribute(RDMA_NLDEV_ATTR_DEV_INDEX, nic)
      .add_attribute(RDMA_NLDEV_ATTR_DEV_NAME, name)
      .add_attribute(RDMA_NLDEV_ATTR_PORT_INDEX, kOnlyPort);
}

void add_device(Response& response, const Interface& interface) {
  constexpr std::uint8_t kChannelAdapter = 1;  // RDMA_NODE_IB_CA
  using Protocol = std::array<char, 5>;
  response.add_attribute(RDMA_NLDEV_ATTR_DEV_NODE_TYPE, kChannelAdapter)
      .add_attribute(RDMA_NLDEV_ATTR_FW_VERSION, interface.firmware)
      .add_attribute(RDMA_NLDEV_ATTR_NODE_GUID, interface.guid)
      .add_attribute(RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, interface.guid)
      .add_attribute(RDMA_NLDEV_ATTR_DEV_PROTOCOL, interface.lid != 0 ? Protocol{"ib"} : Protocol{"roce"});
}

void add_port(Response& response, const Interface& interface) {
  // Values of PortState and PortPhysicalState in the IBTA's PortInfo.
  constexpr std::uint8_t kDown = 1;
  constexpr std::uint8_t kActive = 4;
  constexpr std::uint8_t kDisabled = 3;
  constexpr std::uint8_t kLinkUp = 5;
  constexpr std::uint64_t kDefaultSubnetPrefix = std::uint64_t{0xfe80} << 48;
  response.add_attribute(RDMA_NLDEV_ATTR_PORT_STATE, interface.is_running ? kActive : kDown)
      .add_attribute(RDMA_NLDEV_ATTR_PORT_PHYS_STATE, interface.is_running ? kLinkUp : kDisabled);
  if (interface.lid == 0) {  // The port is an Ethernet one.
    response.add_attribute(RDMA_NLDEV_ATTR_NDEV_INDEX, interface.index)
        .add_attribute(RDMA_NLDEV_ATTR_NDEV_NAME, interface.name);
    return;
  }
  response.add_attribute(RDMA_NLDEV_ATTR_SUBNET_PREFIX, kDefaultSubnetPrefix)
      .add_attribute(RDMA_NLDEV_ATTR_LID, interface.lid)
      .add_attribute(RDMA_NLDEV_ATTR_SM_LID, interface.sm_lid)
      .add_attribute(RDMA_NLDEV_ATTR_LMC, std::uint8_t{0});
}

}  // namespace

void answer_rdma_request(const Request& request, Response& response) {
  response.is_complete = true;  // No RDMA request is passed on to Linux.
  const unsigned command = RDMA_NL_GET_OP(request.header.nlmsg_type);
  if (command == RDMA_NLDEV_CMD_SYS_GET) {
    // The devices are shared by all network namespaces, and a program needs no ibv_fork_init.
    response.begin_message(request.header.nlmsg_type)
        .add_attribute(RDMA_NLDEV_SYS_ATTR_NETNS_MODE, std::uint8_t{1})
        .add_attribute(RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, std::uint8_t{1});
    return;
  }
  if (command != RDMA_NLDEV_CMD_GET && command != RDMA_NLDEV_CMD_PORT_GET)
    return response.fail(request, EOPNOTSUPP);
  const Bytes device = request.attribute(/*fixed_bytes=*/0, RDMA_NLDEV_ATTR_DEV_INDEX);
  for (std::uint32_t nic = 0; const std::optional<Interface> interface = find_interface(nic); ++nic) {
    if (!device.empty() && read_at<std::uint32_t>(device) != nic) continue;
    begin_device_message(response, request, nic);
    if (command == RDMA_NLDEV_CMD_GET) {
      add_device(response, *interface);
    } else {
      add_port(response, *interface);
    }
  }
  if (response.bytes.empty()) response.fail(request, EINVAL);
}

}  // namespace verbatim::preload::netlink
