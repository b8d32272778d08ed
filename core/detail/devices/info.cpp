// Implements describe_machine(). Each probe function tries one feature. It returns details if the feature
// works, and throws the reason if it does not.
#include "core/info.hpp"

#include <arpa/inet.h>

#include <functional>

#include "core/detail/cuda/gpu.hpp"
#include "core/detail/devices/nics.hpp"
#include "core/detail/group/transport_choice.hpp"
#include "core/detail/memory/registration.hpp"
#include "core/error.hpp"
#include "core/names.hpp"

namespace gdaki {
namespace {

namespace gpu = detail::gpu;

std::string format_row(std::string label, const std::string& text) {
  constexpr std::size_t kLabelWidth = 11;
  label.resize(std::max(label.size() + 1, kLabelWidth), ' ');
  return "  " + label + text + "\n";
}

// Runs a probe, and returns a row that says "yes" with its details, or "no" with the reason.
std::string probe_row(const std::string& label, const std::function<std::string()>& probe) {
  try {
    const std::string details = probe();
    return format_row(label, details.empty() ? "yes" : "yes: " + details);
  } catch (const Error& error) {
    return format_row(label, std::string("no: ") + error.what());
  }
}

void throw_if_unusable(const std::string& reason) {
  if (!reason.empty()) throw Error(reason);
}

std::string gpu_rows() try {
  std::string rows;
  for (const gpu::DeviceInfo& device : gpu::list_devices())
    rows += format_row(std::to_string(device.ordinal), device.name + " at " + device.pci_address);
  return rows;
} catch (const Error& error) {
  return format_row("none", error.what());
}

std::string describe_port(const detail::DeviceContext& context) {
  std::array<char, INET6_ADDRSTRLEN> address{};
  inet_ntop(AF_INET6, context.gid.gid.raw, address.data(), address.size());
  if (context.is_iwarp()) return std::string("iWARP at ") + address.data();
  const std::string mtu = ", MTU " + std::to_string(detail::mtu_in_bytes(context.mtu));
  if (context.is_infiniband()) return "InfiniBand, LID " + std::to_string(context.lid) + mtu;
  return "RoCEv2, GID " + std::to_string(context.gid.gid_index) + " (" + address.data() + ")" + mtu;
}

std::string probe_nic(const detail::NicInfo& nic) {
  throw_if_unusable(nic.unusable_reason);
  std::string details = describe_port(*detail::open_nic(nic.name));
  if (nic.pci_hops != detail::kUnknownPciHops)
    details += ", " + std::to_string(nic.pci_hops) + " PCI hops from the GPU";
  return details;
}

std::string nic_rows() {
  std::string rows;
  for (const detail::NicInfo& nic : detail::list_nics())
    rows += probe_row(nic.name, [&] { return probe_nic(nic); });
  return rows.empty() ? format_row("none", "this machine has no RDMA device") : rows;
}

std::string probe_peer_access() {
  const gpu::DeviceInfo current = gpu::current_device();
  const std::vector<gpu::DeviceInfo> devices = gpu::list_devices();
  std::string reachable;
  for (const gpu::DeviceInfo& other : devices) {
    if (other.ordinal != current.ordinal && gpu::can_access_peer(current.ordinal, other.ordinal))
      reachable.append(" ").append(std::to_string(other.ordinal));
  }
  if (reachable.empty() && devices.size() > 1) throw Error("the GPUs have no peer access");
  return reachable.empty() ? "between ranks that share the one GPU" : "to GPU" + reachable;
}

std::string probe_transport(Transport transport) {
  const detail::Capabilities capabilities(Location::kGpu);
  throw_if_unusable(capabilities.unusable_reasons[transport]);
  if (transport == Transport::kPeer) return probe_peer_access();
  return detail::uses_nic(transport) ? "on " + capabilities.nic_names.front() : "";
}

std::string probe_registration(Location location) {
  const Device device;
  const Buffer buffer(device, location, detail::kPageSize);
  if (location != Location::kGpu) return "";
  const detail::GpuAccess& access = detail::gpu_access(*detail::context_of(device));
  // Every method but the best is followed by the reasons why the better ones failed.
  using Method = detail::GpuAccess::Method;
  if (access.method == Method::kDmaBuf) return "by dma-buf";
  // "Peer memory" is the kernel module nvidia-peermem. It has nothing to do with the transport `peer`.
  if (access.method == Method::kPeerMemory) return "by peer memory; " + access.rejected_methods;
  return "staged through the host; " + access.rejected_methods;
}

// The queue's rings are in pinned memory, so that the result does not depend on the NIC's access to GPU
// memory.
std::string probe_doorbell(Doorbell mode) {
  const Queue queue(Device(), Location::kPinned, {.doorbell = mode});
  if (mode == Doorbell::kAuto) return name(queue.doorbell()) + ("; " + queue.doorbell_reason());
  if (queue.doorbell() != mode) throw Error(queue.doorbell_reason());
  return "";
}

}  // namespace

std::string describe_machine() {
  std::string report = "GPUs\n" + gpu_rows();
  report += "Devices, the nearest first\n" + nic_rows();

  report += "Transports, the best first\n";
  for (const Transport transport : detail::kTransports)
    report += probe_row(name(transport), [&] { return probe_transport(transport); });

  report += "Memory that the NIC can register\n";
  report += probe_row("host", [] { return probe_registration(Location::kHost); });
  report += probe_row("pinned", [] { return probe_registration(Location::kPinned); });
  report += probe_row("gpu", [] { return probe_registration(Location::kGpu); });

  report += "Doorbells for kernels\n";
  for (const Doorbell mode : {Doorbell::kDirect, Doorbell::kBlueFlame, Doorbell::kProxy, Doorbell::kAuto})
    report += probe_row(name(mode), [&] { return probe_doorbell(mode); });
  return report;
}

}  // namespace gdaki
