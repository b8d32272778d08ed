#include "core/info.hpp"

#include <arpa/inet.h>

#include <functional>

#include "core/detail/cuda/gpu.hpp"
#include "core/detail/devices/nics.hpp"
#include "core/detail/group/transport.hpp"
#include "core/detail/memory/pinning.hpp"
#include "core/error.hpp"
#include "core/names.hpp"

namespace gdaki {
namespace {

namespace gpu = detail::gpu;

std::string row(std::string name, const std::string& text) {
  constexpr std::size_t kWidth = 11;
  name.resize(std::max(name.size() + 1, kWidth), ' ');
  return "  " + name + text + "\n";
}

// What `probe` says, or what it throws.
std::string trial(const std::string& name, const std::function<std::string()>& probe) {
  try {
    const std::string detail = probe();
    return row(name, detail.empty() ? "yes" : "yes: " + detail);
  } catch (const Error& error) {
    return row(name, std::string("no: ") + error.what());
  }
}

void refuse_if(const std::string& refusal) {
  if (!refusal.empty()) throw Error(refusal);
}

std::string gpus() try {
  std::string text;
  for (const gpu::Identity& one : gpu::all())
    text += row(std::to_string(one.ordinal), one.name + " at " + one.pci_address);
  return text;
} catch (const Error& error) {
  return row("none", error.what());
}

std::string describe_nic(const detail::Nic& nic) {
  refuse_if(nic.refusal);
  const std::shared_ptr<detail::Context> context = detail::open_nic(nic.name);
  std::array<char, INET6_ADDRSTRLEN> address{};
  inet_ntop(AF_INET6, context->gid.gid.raw, address.data(), address.size());
  std::string port = context->lid != 0 ? "InfiniBand, LID " + std::to_string(context->lid)
                                       : "RoCEv2, GID " + std::to_string(context->gid.gid_index) + " (" +
                                             address.data() + ")";
  port += ", MTU " + std::to_string(128U << context->mtu);
  if (context->iwarp) port = std::string("iWARP at ") + address.data();
  return port + (nic.distance < 0 ? "" : ", " + std::to_string(nic.distance) + " PCI hops from the GPU");
}

std::string nics() {
  std::string text;
  for (const detail::Nic& nic : detail::survey_nics())
    text += trial(nic.name, [&] { return describe_nic(nic); });
  return text.empty() ? row("none", "this machine has no RDMA device") : text;
}

std::string peers() {
  const gpu::Identity own = gpu::current();
  std::string reachable;
  const std::vector<gpu::Identity> all = gpu::all();
  for (const gpu::Identity& other : all) {
    if (other.ordinal != own.ordinal && gpu::can_access(own.ordinal, other.ordinal))
      reachable.append(" ").append(std::to_string(other.ordinal));
  }
  if (reachable.empty() && all.size() > 1) throw Error("the GPUs have no peer access");
  return reachable.empty() ? "between ranks that share the one GPU" : "to GPU" + reachable;
}

std::string describe_transport(Transport transport) {
  const detail::Means means(Location::kGpu);
  refuse_if(means.refusals.at(static_cast<std::size_t>(transport)));
  if (transport == Transport::kPeer) return peers();
  return detail::uses_nic(transport) ? "on " + means.nics.front() : "";
}

std::string registers(Location location) {
  const Device device;
  const Buffer buffer(device, location, detail::kPageSize);
  if (location != Location::kGpu) return "";
  const detail::GpuAccess& access = detail::gpu_access(*detail::context_of(device));
  return std::array{"by dma-buf", "by peer memory; ", "staged through the host; "}.at(
             static_cast<std::size_t>(access.way)) +
         access.passed_over;
}

// Rings in pinned memory, so that a doorbell is judged apart from GPU memory.
std::string rings(Doorbell mode) {
  const Queue queue(Device(), Location::kPinned, {.doorbell = mode});
  if (mode != Doorbell::kAuto && queue.doorbell() != mode) throw Error(queue.doorbell_reason());
  return mode == Doorbell::kAuto ? name(queue.doorbell()) + ("; " + queue.doorbell_reason()) : "";
}

}  // namespace

std::string describe_machine() {
  std::string text =
      "GPUs\n" + gpus() + "Devices, the nearest first\n" + nics() + "Transports, the best first\n";
  for (const Transport transport : detail::kTransports)
    text += trial(name(transport), [&] { return describe_transport(transport); });
  text += "Memory that the NIC can register\n" + trial("host", [] { return registers(Location::kHost); }) +
          trial("pinned", [] { return registers(Location::kPinned); }) +
          trial("gpu", [] { return registers(Location::kGpu); });
  text += "Doorbells for kernels\n";
  for (const Doorbell mode : {Doorbell::kDirect, Doorbell::kBlueFlame, Doorbell::kProxy, Doorbell::kAuto})
    text += trial(name(mode), [&] { return rings(mode); });
  return text;
}

}  // namespace gdaki
