#include "core/detail/group/transport_choice.hpp"

#include <algorithm>

#include "core/detail/devices/env_filter.hpp"
#include "core/detail/devices/nics.hpp"
#include "core/error.hpp"
#include "core/names.hpp"

namespace gdaki::detail {
namespace {

// One rank's reasons for rejecting each transport to one peer. The strings are null-terminated and have a
// fixed size, so that they can be sent as plain bytes. An empty string accepts the transport.
using Rejections = PerTransport<std::array<char, 256>>;

EnvFilter read_transport_filter() {
  EnvFilter filter("GDAKI_TLS");
  for (const std::string& listed : filter.listed_names()) {
    if (std::ranges::none_of(kTransports, [&](Transport transport) { return listed == name(transport); }))
      throw Error("GDAKI_TLS names '" + listed + "', but the transports are self, peer, rc and verbs");
  }
  return filter;
}

// Returns why this rank cannot map the memory of the peer's GPU, or an empty string if it can. Host names are
// unreliable in containers, so the peer counts as local if this process can see its GPU.
std::string peer_gpu_unusable_reason(const Capabilities& capabilities, const gpu::Uuid& peer_uuid) {
  const auto peer_gpu = std::ranges::find(capabilities.visible_gpus, peer_uuid, &gpu::DeviceInfo::uuid);
  if (peer_gpu == capabilities.visible_gpus.end())
    return "the GPUs are on different hosts, or CUDA_VISIBLE_DEVICES hides one from the other";
  if (!gpu::can_access_peer(capabilities.current_gpu.ordinal, peer_gpu->ordinal))
    return "the two GPUs have no peer access";
  return "";
}

Rejections rejections_for_peer(const Capabilities& capabilities, bool is_self, const gpu::Uuid& peer_uuid) {
  PerTransport<std::string> reasons = capabilities.unusable_reasons;
  if (is_self) {
    reasons[Transport::kPeer] = "it connects only different ranks";
  } else {
    reasons[Transport::kSelf] = "the ranks differ";
  }
  // A peer that offers no GPU sends a zero UUID, and gives the reason in its own rejections.
  if (reasons[Transport::kPeer].empty() && peer_uuid != gpu::Uuid{})
    reasons[Transport::kPeer] = peer_gpu_unusable_reason(capabilities, peer_uuid);

  Rejections rejections;
  for (const Transport transport : kTransports)
    reasons[transport].copy(rejections[transport].data(), rejections[transport].size() - 1);
  return rejections;
}

TransportChoice first_accepted_by_both(const Rejections& local, const Rejections& remote, std::uint32_t rank,
                                       std::uint32_t peer) {
  std::string rejected;
  for (const Transport transport : kTransports) {
    const std::string local_reason = local[transport].data();
    const std::string remote_reason = remote[transport].data();
    if (local_reason.empty() && remote_reason.empty())
      return {.transport = transport, .rejected_transports = rejected};
    rejected.append("\n  ").append(name(transport)).append(": ");
    rejected +=
        local_reason.empty() ? "at rank " + std::to_string(peer) + ", " + remote_reason : local_reason;
  }
  throw Error("no transport connects rank " + std::to_string(rank) + " to rank " + std::to_string(peer) +
              ":" + rejected);
}

}  // namespace

// Transport::kRc needs an mlx5 NIC with DEVX. Transport::kVerbs works on any NIC.
Transport choose_queue_transport(const Device& device) {
  const EnvFilter filter = read_transport_filter();
  // A single queue needs a NIC, so it still takes `rc` if GDAKI_TLS allows neither `rc` nor `verbs`.
  const bool prefers_rc = filter.allows(name(Transport::kRc)) || !filter.allows(name(Transport::kVerbs));
  return prefers_rc && context_of(device)->has_devx() ? Transport::kRc : Transport::kVerbs;
}

Capabilities::Capabilities(Location ring_location) {
  const EnvFilter filter = read_transport_filter();
  for (const Transport transport : kTransports)
    unusable_reasons[transport] = filter.exclusion_reason(name(transport));
  if (unusable_reasons[Transport::kPeer].empty() && ring_location == Location::kHost)
    unusable_reasons[Transport::kPeer] = "it is for kernels, and host threads drive this group";

  // Runs `probe` unless the transport is already excluded. An exception makes the transport unusable.
  const auto try_transport = [&](Transport transport, const auto& probe) {
    try {
      if (unusable_reasons[transport].empty()) probe();
    } catch (const Error& error) {
      unusable_reasons[transport] = error.what();
    }
  };
  try_transport(Transport::kPeer, [&] {
    visible_gpus = gpu::list_devices();
    current_gpu = gpu::current_device();
  });
  std::vector<NicInfo> nics;
  const auto find_nics = [&] {
    if (nics.empty()) nics = usable_nics();
  };
  try_transport(Transport::kRc, [&] {
    find_nics();
    const NicInfo& best = nics.front();
    if (!best.no_devx_reason.empty()) throw Error(best.name + ": " + best.no_devx_reason);
  });
  try_transport(Transport::kVerbs, find_nics);
  for (const NicInfo& nic : nics) nic_names.push_back(nic.name);
}

std::vector<TransportChoice> choose_transports(const Bootstrap& world, const Capabilities& capabilities) {
  const std::vector<gpu::Uuid> uuids = world.all_gather(capabilities.current_gpu.uuid);
  std::vector<Rejections> local;
  local.reserve(world.size());
  for (std::uint32_t peer = 0; peer < world.size(); ++peer)
    local.push_back(rejections_for_peer(capabilities, /*is_self=*/peer == world.rank(), uuids[peer]));
  const std::vector<Rejections> remote = world.all_to_all(local);

  std::vector<TransportChoice> choices;
  choices.reserve(world.size());
  for (std::uint32_t peer = 0; peer < world.size(); ++peer)
    choices.push_back(first_accepted_by_both(local[peer], remote[peer], world.rank(), peer));
  return choices;
}

}  // namespace gdaki::detail
