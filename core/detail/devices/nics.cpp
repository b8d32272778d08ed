// The errors thrown while a NIC is being opened refer to the NIC as "it". The callers prefix the NIC's name.
#include "core/detail/devices/nics.hpp"

#include <netinet/in.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstdlib>
#include <filesystem>
#include <span>
#include <tuple>

#include "core/detail/cuda/gpu.hpp"
#include "core/detail/devices/env_filter.hpp"
#include "core/detail/devices/rdma_errors.hpp"
#include "core/detail/iwarp/connector.hpp"
#include "core/detail/iwarp/region_table.hpp"

namespace gdaki::detail {
namespace {

// Owns the result of ibv_get_device_list.
class DeviceList {
 public:
  DeviceList() : list_(ibv_get_device_list(&count_), &ibv_free_device_list) {}
  std::span<ibv_device*> devices() const {
    return {list_.get(), list_ ? static_cast<std::size_t>(count_) : 0};
  }

 private:
  int count_ = 0;
  std::unique_ptr<ibv_device*, decltype(&ibv_free_device_list)> list_;
};

bool query_gid(ibv_context* verbs, std::uint32_t index, ibv_gid_entry& entry) {
  return ibv_query_gid_ex(verbs, DeviceContext::kPort, index, &entry, /*flags=*/0) == 0;
}

ibv_gid_entry gid_from_environment(ibv_context* verbs, std::string_view index_text) {
  std::uint32_t index = 0;
  const auto parsed = std::from_chars(index_text.begin(), index_text.end(), index);
  const bool is_number = parsed.ec == std::errc{} && parsed.ptr == index_text.end();
  ibv_gid_entry entry{};
  if (!is_number || !query_gid(verbs, index, entry)) {
    throw Error("GDAKI_GID_INDEX=" + std::string(index_text) +
                " names no GID of its port; `ibv_devinfo -v` lists them");
  }
  return entry;
}

// The kinds of GID, from worst to best. Routers forward neither RoCEv1 nor link-local addresses.
enum class GidQuality : std::uint8_t { kUnusable, kLinkLocal, kGlobalIpv6, kIpv4 };

GidQuality quality_of(const ibv_gid_entry& entry) {
  if (entry.gid_type != IBV_GID_TYPE_ROCE_V2) return GidQuality::kUnusable;
  in6_addr address{};
  std::memcpy(&address, entry.gid.raw, sizeof address);
  if (IN6_IS_ADDR_V4MAPPED(&address)) return GidQuality::kIpv4;
  return IN6_IS_ADDR_LINKLOCAL(&address) ? GidQuality::kLinkLocal : GidQuality::kGlobalIpv6;
}

// Returns the GID that GDAKI_GID_INDEX names, or else the first GID of the best quality.
ibv_gid_entry choose_gid(ibv_context* verbs, int table_size) {
  if (const char* index_text = std::getenv("GDAKI_GID_INDEX"); index_text != nullptr && *index_text != '\0')
    return gid_from_environment(verbs, index_text);
  ibv_gid_entry best{};
  GidQuality best_quality = GidQuality::kUnusable;
  for (int index = 0; index < table_size && best_quality != GidQuality::kIpv4; ++index) {
    ibv_gid_entry entry{};
    if (!query_gid(verbs, static_cast<std::uint32_t>(index), entry) || quality_of(entry) <= best_quality)
      continue;
    best = entry;
    best_quality = quality_of(entry);
  }
  if (best_quality == GidQuality::kUnusable)
    throw Error("its port has no RoCEv2 GID; give its network interface an IP address");
  return best;
}

// Opens a device with DEVX if possible, and otherwise with plain verbs.
std::shared_ptr<DeviceContext> open_device(ibv_device* device) {
  auto context = std::make_shared<DeviceContext>();
  try {
    if (!mlx5dv_is_supported(device)) throw Error("it is not mlx5");
    mlx5dv_context_attr attributes{.flags = MLX5DV_CONTEXT_FLAGS_DEVX, .comp_mask = 0};
    context->verbs =
        own_or_throw(mlx5dv_open_device(device, &attributes), ibv_close_device, "open it with DEVX");
  } catch (const Error& error) {
    context->no_devx_reason = error.what();
    context->verbs = own_or_throw(ibv_open_device(device), ibv_close_device, "open it");
  }

  throw_on_error(ibv_query_device(context->verbs.get(), &context->limits), "query it");
  const bool is_iwarp = device->transport_type == IBV_TRANSPORT_IWARP;
  const bool has_rc_atomics =
      device->transport_type == IBV_TRANSPORT_IB && context->limits.atomic_cap != IBV_ATOMIC_NONE;
  if (!is_iwarp && !has_rc_atomics)
    throw Error("it lacks reliable connections with atomics, which signals need");

  ibv_port_attr port{};
  throw_on_error(ibv_query_port(context->verbs.get(), DeviceContext::kPort, &port), "query its port");
  if (port.state != IBV_PORT_ACTIVE) throw Error("its port is not active");
  context->mtu = port.active_mtu;
  if (is_iwarp) {
    context->iwarp_regions = std::make_shared<RegionTable>();
    std::ranges::copy(find_iwarp_address(ibv_get_device_name(device)), context->gid.gid.raw);
  } else if (port.link_layer == IBV_LINK_LAYER_ETHERNET) {
    context->gid = choose_gid(context->verbs.get(), port.gid_tbl_len);
  } else {
    context->lid = port.lid;
  }
  return context;
}

// Counts the hops between two PCI devices. In sysfs a device's folder is nested inside the folders of the
// bridges above it, so the count is the length of the two paths after their common prefix.
int count_pci_hops(const std::string& gpu_link, const std::string& nic_link) {
  std::array<char, PATH_MAX> gpu_folder{};
  std::array<char, PATH_MAX> nic_folder{};
  if (realpath(gpu_link.c_str(), gpu_folder.data()) == nullptr ||
      realpath(nic_link.c_str(), nic_folder.data()) == nullptr)
    return kUnknownPciHops;
  const std::filesystem::path gpu_path(gpu_folder.data());
  const std::filesystem::path nic_path(nic_folder.data());
  const auto [gpu_rest, nic_rest] =
      std::mismatch(gpu_path.begin(), gpu_path.end(), nic_path.begin(), nic_path.end());
  return static_cast<int>(std::distance(gpu_rest, gpu_path.end()) + std::distance(nic_rest, nic_path.end()));
}

// The classes of NIC, from best to worst: mlx5 with DEVX, any other usable NIC, and the rest.
enum class NicClass : std::uint8_t { kDevx, kPlainVerbs, kUnusable };

NicClass class_of(const NicInfo& nic) {
  if (!nic.unusable_reason.empty()) return NicClass::kUnusable;
  return nic.no_devx_reason.empty() ? NicClass::kDevx : NicClass::kPlainVerbs;
}

// Returns the usable NICs of the best class, which are a prefix of `sorted_nics`.
std::span<NicInfo> best_class_of(std::span<NicInfo> sorted_nics) {
  const auto count = std::ranges::count_if(sorted_nics, [&](const NicInfo& nic) {
    return class_of(nic) != NicClass::kUnusable && class_of(nic) == class_of(sorted_nics.front());
  });
  return sorted_nics.first(static_cast<std::size_t>(count));
}

void sort_by_distance_from_gpu(std::span<NicInfo> nics) try {
  const gpu::DeviceInfo gpu = gpu::current_device();
  for (NicInfo& nic : nics) {
    nic.pci_hops = count_pci_hops("/sys/bus/pci/devices/" + gpu.pci_address,
                                  "/sys/class/infiniband/" + nic.name + "/device");
  }
  // The conversion to unsigned sorts unknown distances last.
  std::ranges::stable_sort(nics, {}, [](const NicInfo& nic) { return static_cast<unsigned>(nic.pci_hops); });
  // If several NICs are equally near, the GPU's ordinal decides which of them comes first, so that different
  // GPUs use different NICs.
  const auto nearest_count = std::ranges::count(nics, nics.front().pci_hops, &NicInfo::pci_hops);
  std::rotate(nics.begin(), nics.begin() + gpu.ordinal % nearest_count, nics.begin() + nearest_count);
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): without a GPU, the order by name remains
}

}  // namespace

std::vector<NicInfo> list_nics() {
  const EnvFilter filter("GDAKI_NET_DEVICES");
  const DeviceList list;
  std::vector<NicInfo> nics;
  for (ibv_device* device : list.devices()) {
    const std::string name = ibv_get_device_name(device);
    NicInfo& nic = nics.emplace_back(NicInfo{.name = name, .unusable_reason = filter.exclusion_reason(name)});
    try {
      if (nic.unusable_reason.empty()) nic.no_devx_reason = open_device(device)->no_devx_reason;
    } catch (const Error& error) {
      nic.unusable_reason = error.what();
    }
  }
  // Comparing the lengths of the names first puts mlx5_2 before mlx5_10.
  std::ranges::sort(nics, {},
                    [](const NicInfo& nic) { return std::tuple(class_of(nic), nic.name.size(), nic.name); });
  const std::span<NicInfo> best = best_class_of(nics);
  if (best.size() > 1) sort_by_distance_from_gpu(best);
  return nics;
}

std::vector<NicInfo> usable_nics() {
  std::vector<NicInfo> nics = list_nics();
  if (nics.empty()) throw Error("this machine has no RDMA device");
  std::string reasons;
  for (const NicInfo& nic : nics)
    reasons += (reasons.empty() ? "" : "; ") + nic.name + ": " + nic.unusable_reason;
  nics.resize(best_class_of(nics).size());
  if (nics.empty()) throw Error("no RDMA device is usable (" + reasons + ")");
  return nics;
}

std::shared_ptr<DeviceContext> open_nic(const std::string& name) {
  const DeviceList list;
  std::string known_names;
  for (ibv_device* device : list.devices()) {
    known_names.append(" ").append(ibv_get_device_name(device));
    try {
      if (ibv_get_device_name(device) == name) return open_device(device);
    } catch (const Error& error) {
      throw Error("cannot use " + name + ": " + error.what());
    }
  }
  throw Error("no RDMA device is named " + name + ". This machine has" +
              (known_names.empty() ? " none" : known_names));
}

}  // namespace gdaki::detail
