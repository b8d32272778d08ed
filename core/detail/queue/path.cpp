#include "core/detail/queue/path.hpp"

#include <netinet/in.h>

#include <algorithm>
#include <bit>

#include "core/error.hpp"

namespace gdaki::detail {

bool is_ipv4(const std::array<std::uint8_t, 16>& gid) {
  const auto address = std::bit_cast<in6_addr>(gid);
  return IN6_IS_ADDR_V4MAPPED(&address);
}

Endpoint endpoint_of(const Context& context, std::uint32_t qp) {
  Endpoint own{std::to_array(context.gid.gid.raw), qp, context.iwarp ? 0 : 128U << context.mtu, context.lid};
  own.reads = std::min(own.reads, static_cast<std::uint32_t>(context.limits.max_qp_rd_atom));
  return own;
}

void check_connectable(const Endpoint& own, const Endpoint& peer, const ConnectOptions& options) {
  if (options.dscp > 63 || options.ack_timeout > 31 || options.retry_count > 7 || options.rnr_retry > 7)
    throw Error("cannot connect: dscp is at most 63, ack_timeout 31, and retry_count and rnr_retry 7");
  if ((peer.mtu == 0) != (own.mtu == 0)) throw Error("cannot connect: only one of the two ports is iWARP");
  if ((peer.lid != 0) != (own.lid != 0))
    throw Error("cannot connect: one port is InfiniBand and the other RoCE");
  if (is_ipv4(peer.gid) != is_ipv4(own.gid))
    throw Error("cannot connect: only one of the two ports has an IPv4 address. Give both one");
}

ibv_ah_attr path_to(const Context& context, const std::array<std::uint8_t, 16>& gid, std::uint16_t lid,
                    std::uint8_t dscp) {
  ibv_ah_attr path{};
  path.is_global = 1;
  path.port_num = Context::kPort;
  path.dlid = lid;
  path.sl = dscp / 8;
  path.grh.traffic_class = static_cast<std::uint8_t>(dscp << 2);
  path.grh.sgid_index = static_cast<std::uint8_t>(context.gid.gid_index);
  path.grh.hop_limit = 255;
  std::ranges::copy(gid, path.grh.dgid.raw);
  return path;
}

}  // namespace gdaki::detail
