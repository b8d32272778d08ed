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
#include "core/detail/devices/check.hpp"
#include "core/detail/devices/selection.hpp"
#include "core/detail/iwarp/regions.hpp"
#include "core/detail/iwarp/streams.hpp"

namespace gdaki::detail {
namespace {

class DeviceList {
 public:
  DeviceList() : list_(ibv_get_device_list(&count_), &ibv_free_device_list) {}
  std::span<ibv_device*> all() const { return {list_.get(), list_ ? static_cast<std::size_t>(count_) : 0}; }

 private:
  int count_ = 0;
  std::unique_ptr<ibv_device*, decltype(&ibv_free_device_list)> list_;
};

ibv_gid_entry named_gid(ibv_context* verbs, std::string_view text) {
  std::uint32_t index = 0;
  ibv_gid_entry entry{};
  if (const auto parsed = std::from_chars(text.begin(), text.end(), index);
      parsed.ec != std::errc{} || parsed.ptr != text.end() ||
      ibv_query_gid_ex(verbs, Context::kPort, index, &entry, 0) != 0)
    throw Error("GDAKI_GID_INDEX=" + std::string(text) +
                " names no GID of its port; `ibv_devinfo -v` lists them");
  return entry;
}

// RoCEv2, because RoCEv1 crosses no router; and an address that is not link-local, for the same reason.
ibv_gid_entry choose_gid(ibv_context* verbs, int table_size) {
  if (const char* named = std::getenv("GDAKI_GID_INDEX"); named != nullptr && *named != '\0')
    return named_gid(verbs, named);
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
  if (best_score == 0) throw Error("its port has no RoCEv2 GID; give its network interface an IP address");
  return best;
}

std::shared_ptr<Context> open(ibv_device* device) {
  auto context = std::make_shared<Context>();
  try {
    if (!mlx5dv_is_supported(device)) throw Error("it is not mlx5");
    mlx5dv_context_attr attributes{.flags = MLX5DV_CONTEXT_FLAGS_DEVX, .comp_mask = 0};
    context->verbs = own(mlx5dv_open_device(device, &attributes), ibv_close_device, "open it with DEVX");
  } catch (const Error& error) {
    context->devx_refusal = error.what();
    context->verbs = own(ibv_open_device(device), ibv_close_device, "open it");
  }
  check(ibv_query_device(context->verbs.get(), &context->limits), "query it");
  const bool is_iwarp = device->transport_type == IBV_TRANSPORT_IWARP;
  if (!is_iwarp &&
      (device->transport_type != IBV_TRANSPORT_IB || context->limits.atomic_cap == IBV_ATOMIC_NONE))
    throw Error("it lacks reliable connections with atomics, which signals need");
  ibv_port_attr port{};
  check(ibv_query_port(context->verbs.get(), Context::kPort, &port), "query its port");
  if (port.state != IBV_PORT_ACTIVE) throw Error("its port is not active");
  context->mtu = port.active_mtu;
  if (is_iwarp) {
    context->iwarp = std::make_shared<Regions>();
    std::ranges::copy(iwarp_address(ibv_get_device_name(device)), context->gid.gid.raw);
  } else if (port.link_layer == IBV_LINK_LAYER_ETHERNET) {
    context->gid = choose_gid(context->verbs.get(), port.gid_tbl_len);
  } else {
    context->lid = port.lid;
  }
  return context;
}

// A device's folder in sysfs lies inside those of the bridges above it.
int pci_distance(const std::string& one, const std::string& other) {
  std::array<char, PATH_MAX> first{};
  std::array<char, PATH_MAX> second{};
  if (realpath(one.c_str(), first.data()) == nullptr || realpath(other.c_str(), second.data()) == nullptr)
    return -1;
  const std::filesystem::path from(first.data());
  const std::filesystem::path to(second.data());
  const auto [up, down] = std::mismatch(from.begin(), from.end(), to.begin(), to.end());
  return static_cast<int>(std::distance(up, from.end()) + std::distance(down, to.end()));
}

auto grade(const Nic& nic) { return std::pair(!nic.refusal.empty(), !nic.devx_refusal.empty()); }

// Of sorted ones, the usable ones that are as good as the first.
std::span<Nic> best_of(std::span<Nic> nics) {
  return nics.first(static_cast<std::size_t>(std::ranges::count_if(
      nics, [&](const Nic& nic) { return nic.refusal.empty() && grade(nic) == grade(nics.front()); })));
}

void sort_by_distance(std::span<Nic> nics) try {
  const gpu::Identity gpu = gpu::current();
  for (Nic& nic : nics) {
    nic.distance = pci_distance("/sys/bus/pci/devices/" + gpu.pci_address,
                                "/sys/class/infiniband/" + nic.name + "/device");
  }
  std::ranges::stable_sort(nics, {}, [](const Nic& nic) { return static_cast<unsigned>(nic.distance); });
  // GPUs that have the same nearest NICs take turns among them.
  const auto nearest = std::ranges::count(nics, nics.front().distance, &Nic::distance);
  std::rotate(nics.begin(), nics.begin() + gpu.ordinal % nearest, nics.begin() + nearest);
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): with no GPU, all are equally near
}

}  // namespace

std::vector<Nic> survey_nics() {
  const Selection allowed("GDAKI_NET_DEVICES");
  const DeviceList list;
  std::vector<Nic> nics;
  for (ibv_device* device : list.all()) {
    const std::string name = ibv_get_device_name(device);
    Nic& nic = nics.emplace_back(Nic{name, allowed.refusal_of(name), {}, -1});
    try {
      if (nic.refusal.empty()) nic.devx_refusal = open(device)->devx_refusal;
    } catch (const Error& error) {
      nic.refusal = error.what();
    }
  }
  std::ranges::sort(nics, {},
                    [](const Nic& nic) { return std::tuple(grade(nic), nic.name.size(), nic.name); });
  if (best_of(nics).size() > 1) sort_by_distance(best_of(nics));
  return nics;
}

std::vector<Nic> usable_nics() {
  std::vector<Nic> nics = survey_nics();
  if (nics.empty()) throw Error("this machine has no RDMA device");
  std::string refusals;
  for (const Nic& nic : nics) refusals += (refusals.empty() ? "" : "; ") + nic.name + ": " + nic.refusal;
  nics.resize(best_of(nics).size());
  if (nics.empty()) throw Error("no RDMA device is usable (" + refusals + ")");
  return nics;
}

std::shared_ptr<Context> open_nic(const std::string& name) {
  const DeviceList list;
  std::string others;
  for (ibv_device* device : list.all()) {
    others.append(" ").append(ibv_get_device_name(device));
    try {
      if (ibv_get_device_name(device) == name) return open(device);
    } catch (const Error& error) {
      throw Error("cannot use " + name + ": " + error.what());
    }
  }
  throw Error("no RDMA device is named " + name + ". This machine has" + (others.empty() ? " none" : others));
}

}  // namespace gdaki::detail
