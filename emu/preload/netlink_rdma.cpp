// The devices and ports of NETLINK_RDMA, for `rdma` and libibverbs. As with an older kernel, they find the
// character devices through sysfs.
#include <rdma/rdma_netlink.h>

#include <cerrno>
#include <cstdio>

#include "emu/preload/interfaces.hpp"
#include "emu/preload/netlink.hpp"

namespace verbatim::preload::netlink {
namespace {

using protocol::Interface;

constexpr std::uint32_t kOnlyPort = 1;

Answer& begin(Answer& answer, const Request& request, std::uint32_t nic) {
  std::array<char, 16> name{};
  std::snprintf(name.data(), name.size(), "mlx5_%u", nic);
  return answer.message(request.header.nlmsg_type)
      .attribute(RDMA_NLDEV_ATTR_DEV_INDEX, nic)
      .attribute(RDMA_NLDEV_ATTR_DEV_NAME, name)
      .attribute(RDMA_NLDEV_ATTR_PORT_INDEX, kOnlyPort);
}

void add_device(Answer& answer, const Interface& interface) {
  constexpr std::uint8_t kChannelAdapter = 1;
  using Protocol = std::array<char, 5>;
  answer.attribute(RDMA_NLDEV_ATTR_DEV_NODE_TYPE, kChannelAdapter)
      .attribute(RDMA_NLDEV_ATTR_FW_VERSION, interface.firmware)
      .attribute(RDMA_NLDEV_ATTR_NODE_GUID, interface.guid)
      .attribute(RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, interface.guid)
      .attribute(RDMA_NLDEV_ATTR_DEV_PROTOCOL, interface.lid != 0 ? Protocol{"ib"} : Protocol{"roce"});
}

// The states are those of PortInfo: active or down, and link up or disabled.
void add_port(Answer& answer, const Interface& interface) {
  answer.attribute(RDMA_NLDEV_ATTR_PORT_STATE, static_cast<std::uint8_t>(interface.running ? 4 : 1))
      .attribute(RDMA_NLDEV_ATTR_PORT_PHYS_STATE, static_cast<std::uint8_t>(interface.running ? 5 : 3));
  if (interface.lid == 0) {
    answer.attribute(RDMA_NLDEV_ATTR_NDEV_INDEX, interface.index)
        .attribute(RDMA_NLDEV_ATTR_NDEV_NAME, interface.name);
    return;
  }
  answer.attribute(RDMA_NLDEV_ATTR_SUBNET_PREFIX, std::uint64_t{0xfe80} << 48)
      .attribute(RDMA_NLDEV_ATTR_LID, interface.lid)
      .attribute(RDMA_NLDEV_ATTR_SM_LID, interface.sm_lid)
      .attribute(RDMA_NLDEV_ATTR_LMC, std::uint8_t{0});
}

}  // namespace

void answer_rdma(const Request& request, Answer& answer) {
  answer.complete = true;
  const unsigned command = RDMA_NL_GET_OP(request.header.nlmsg_type);
  if (command == RDMA_NLDEV_CMD_SYS_GET) {
    answer.message(request.header.nlmsg_type)
        .attribute(RDMA_NLDEV_SYS_ATTR_NETNS_MODE, std::uint8_t{1})
        .attribute(RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, std::uint8_t{1});
    return;
  }
  if (command != RDMA_NLDEV_CMD_GET && command != RDMA_NLDEV_CMD_PORT_GET)
    return answer.fail(request, EOPNOTSUPP);
  const Bytes device = request.attribute(0, RDMA_NLDEV_ATTR_DEV_INDEX);
  for (std::uint32_t nic = 0; const std::optional<Interface> interface = find_interface(nic); ++nic) {
    if (!device.empty() && peek<std::uint32_t>(device) != nic) continue;
    (command == RDMA_NLDEV_CMD_GET ? add_device : add_port)(begin(answer, request, nic), *interface);
  }
  if (answer.bytes.empty()) answer.fail(request, EINVAL);
}

}  // namespace verbatim::preload::netlink
