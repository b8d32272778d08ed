#include "core/detail/queue/path.hpp"

#include <netinet/in.h>

#include <algorithm>

#include "core/error.hpp"

namespace gdaki::detail {

bool is_ipv4(const Gid& gid) {
  const auto address = std::bit_cast<in6_addr>(gid);
  return IN6_IS_ADDR_V4MAPPED(&address);
}

Endpoint make_endpoint(const DeviceContext& context, std::uint32_t qp_number) {
  Endpoint endpoint{.gid = std::to_array(context.gid.gid.raw),
                    .qp = qp_number,
                    .mtu = context.is_iwarp() ? 0 : mtu_in_bytes(context.mtu),
                    .lid = context.lid};
  endpoint.reads = std::min(endpoint.reads, static_cast<std::uint32_t>(context.limits.max_qp_rd_atom));
  return endpoint;
}

void check_connectable(const Endpoint& local, const Endpoint& peer, const ConnectOptions& options) {
  constexpr std::uint8_t kMaxDscp = 63;
  constexpr std::uint8_t kMaxAckTimeout = 31;
  constexpr std::uint8_t kMaxRetries = 7;
  if (options.dscp > kMaxDscp || options.ack_timeout > kMaxAckTimeout || options.retry_count > kMaxRetries ||
      options.rnr_retry > kMaxRetries)
    throw Error("cannot connect: dscp is at most 63, ack_timeout 31, and retry_count and rnr_retry 7");

  const auto is_iwarp = [](const Endpoint& endpoint) { return endpoint.mtu == 0; };
  const auto is_infiniband = [](const Endpoint& endpoint) { return endpoint.lid != 0; };
  if (is_iwarp(peer) != is_iwarp(local)) throw Error("cannot connect: only one of the two ports is iWARP");
  if (is_infiniband(peer) != is_infiniband(local))
    throw Error("cannot connect: one port is InfiniBand and the other RoCE");
  if (is_ipv4(peer.gid) != is_ipv4(local.gid))
    throw Error(
        "cannot connect: only one of the two ports has an IPv4 address. Give each port an IPv4 address");
}

ibv_ah_attr make_ah_attr(const DeviceContext& context, const Gid& gid, std::uint16_t lid, std::uint8_t dscp) {
  ibv_ah_attr attributes{};
  attributes.is_global = 1;
  attributes.port_num = DeviceContext::kPort;
  attributes.dlid = lid;
  attributes.sl = service_level_of(dscp);
  attributes.grh.traffic_class = traffic_class_of(dscp);
  attributes.grh.sgid_index = static_cast<std::uint8_t>(context.gid.gid_index);
  attributes.grh.hop_limit = kMaxHopLimit;
  std::ranges::copy(gid, attributes.grh.dgid.raw);
  return attributes;
}

}  // namespace gdaki::detail
