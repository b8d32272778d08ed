#include "core/device.hpp"

#include <netinet/in.h>

#include <span>

#include "core/check.hpp"
#include "core/context.hpp"

namespace gdaki {
namespace {

using detail::check;
using detail::Context;
using detail::own;

ibv_port_attr port_of(ibv_context* verbs) {
  ibv_port_attr port{};
  check(ibv_query_port(verbs, Context::kPort, &port), "query the port");
  return port;
}

std::shared_ptr<ibv_context> open(const std::string& name) {
  int count = 0;
  const std::unique_ptr<ibv_device*, decltype(&ibv_free_device_list)> list(ibv_get_device_list(&count),
                                                                           &ibv_free_device_list);
  std::string refused;
  for (ibv_device* device : std::span(list.get(), list ? static_cast<std::size_t>(count) : 0)) {
    const std::string candidate = ibv_get_device_name(device);
    const auto refuse = [&](const char* reason) { refused.append(" ").append(candidate).append(reason); };
    if (!name.empty() && candidate != name) {
      refuse(" has another name.");
    } else if (!mlx5dv_is_supported(device)) {
      refuse(" is not mlx5.");
    } else {
      mlx5dv_context_attr attributes{.flags = MLX5DV_CONTEXT_FLAGS_DEVX, .comp_mask = 0};
      auto verbs = own(mlx5dv_open_device(device, &attributes), ibv_close_device, "open the NIC with DEVX");
      const ibv_port_attr port = port_of(verbs.get());
      if (port.state == IBV_PORT_ACTIVE && port.link_layer == IBV_LINK_LAYER_ETHERNET) return verbs;
      refuse(" has no active RoCE port.");
    }
  }
  throw Error("no usable RDMA device" + (name.empty() ? "" : " named " + name) + "." +
              (refused.empty() ? " This machine has none." : refused));
}

// RoCEv2, because RoCEv1 crosses no router; and an address that is not link-local, for the same reason.
ibv_gid_entry choose_gid(ibv_context* verbs, int table_size) {
  ibv_gid_entry best{};
  int best_score = 0;
  for (int index = 0; index < table_size && best_score < 3; ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(verbs, Context::kPort, static_cast<std::uint32_t>(index), &entry, 0) != 0 ||
        entry.gid_type != IBV_GID_TYPE_ROCE_V2) {
      continue;
    }
    in6_addr address{};
    std::memcpy(&address, entry.gid.raw, sizeof address);
    const int score = 1 + static_cast<int>(!IN6_IS_ADDR_LINKLOCAL(&address)) +
                      static_cast<int>(IN6_IS_ADDR_V4MAPPED(&address));
    if (score <= best_score) continue;
    best = entry;
    best_score = score;
  }
  if (best_score == 0) throw Error("the port has no RoCEv2 GID. Give its network interface an IP address");
  return best;
}

}  // namespace

detail::Memory& Context::memory(Location location) {
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Memory>& kind = memories.at(static_cast<std::size_t>(location));
  if (!kind) kind = location == Location::kGpu ? gpu_memory() : host_memory();
  return *kind;
}

std::uint64_t* Context::doorbell(Location location) {
  const std::scoped_lock lock(mutex);
  std::shared_ptr<std::uint64_t>& mapped = doorbells.at(static_cast<std::size_t>(location));
  if (!mapped) mapped = memory(location).map_doorbell(uar->reg_addr);
  return mapped.get();
}

Device::Device(const std::string& name) : context_(std::make_shared<Context>()) {
  Context& context = *context_;
  context.verbs = open(name);
  ibv_context* const verbs = context.verbs.get();
  const ibv_port_attr port = port_of(verbs);
  context.mtu = port.active_mtu;
  context.gid = choose_gid(verbs, port.gid_tbl_len);
  context.pd = own(ibv_alloc_pd(verbs), ibv_dealloc_pd, "allocate a protection domain");
  // A non-cached page, on which threads need no lock to ring.
  context.uar = own(mlx5dv_devx_alloc_uar(verbs, MLX5DV_UAR_ALLOC_TYPE_NC), mlx5dv_devx_free_uar,
                    "allocate a doorbell page");

  mlx5dv_pd pd{};
  mlx5dv_obj object{};
  object.pd = {context.pd.get(), &pd};
  check(mlx5dv_init_obj(&object, MLX5DV_OBJ_PD), "read the protection domain's number");
  context.pd_number = pd.pdn;
}

std::string Device::name() const { return ibv_get_device_name(context_->verbs->device); }

}  // namespace gdaki
