// Reads the scenario's `host` section, which describes every host, and its `overrides` list, which makes
// exceptions for some hosts.
//
// The last argument of `require` is not a default, but an example for the error message.
#include <sys/un.h>

#include "study/input/document/parameters.hpp"
#include "study/input/scenario/sections.hpp"

namespace verbatim::study {
namespace {

// Reads the NVLink between the GPUs of one host.
std::optional<machine::NvlinkSpec> read_host_nvlink(const Field& field) {
  if (!field.expand_if_enabled({"rate", "delay", "switch_latency"})) return std::nullopt;
  machine::NvlinkSpec nvlink;
  FieldParameters parameters(field);
  parameters.rate("rate", nvlink.rate);
  parameters.time("delay", nvlink.delay, /*min=*/0ns);
  parameters.time("switch_latency", nvlink.switch_latency, /*min=*/0ns);
  return nvlink;
}

// `socket` replaces a host's first NIC with a QEMU guest, which exchanges Ethernet frames over a Unix socket.
void read_guest_socket(ReadContext& context, const Field& socket, const std::vector<Field>& hosts) {
  machine::ClusterSpec& cluster = context.scenario.cluster;
  const std::string path = socket.as_path(context.folder);
  if (hosts.size() != 1) socket.fail("a socket serves one host. Give each host an entry of its own");
  if (path.size() >= sizeof(sockaddr_un::sun_path))
    socket.fail(path + " is too long for a socket. Use a shorter path");
  if (cluster.nic.link_layer != fabric::LinkLayer::kEthernet)
    socket.fail("a QEMU guest supports only RoCE. Use `fabric.kind: roce`");
  const fabric::HostId first_nic = context.read_host_index(hosts[0]) * cluster.host.nics;
  cluster.guest_sockets[first_nic] = path;
}

void read_mtu_override(ReadContext& context, const Field& item, const std::vector<Field>& hosts) {
  machine::ClusterSpec& cluster = context.scenario.cluster;
  std::uint32_t mtu = read_mtu(item.require("mtu", "1024"));
  if (cluster.nic.on_nvlink) {
    context.note_unused_by_fabric(item, {"mtu"});
    mtu = fabric::kNvlinkMtu;
  }
  for (const Field& host : hosts) cluster.mtu_overrides[context.read_host_index(host)] = mtu;
}

}  // namespace

void read_host(ReadContext& context, const Field& root) {
  const Field field = root.section(
      "host", {"gpus", "nics", "gpu_doorbell", "gpu_memory", "dma_buf", "peer_access", "nvlink"});
  machine::HostSpec& host = context.scenario.cluster.host;
  host.gpus = field.get("gpus", "1").as_integer(1, machine::kMaxDevicesPerHost);
  host.nics = field.get("nics", "1").as_integer(1, machine::kMaxDevicesPerHost);
  host.gpu_doorbell = field.get("gpu_doorbell", "true").as_boolean();
  host.gpu_memory = field.get("gpu_memory", "true").as_boolean();
  host.peer_access = field.get("peer_access", "true").as_boolean();
  host.dma_buf = field.get("dma_buf", "false").as_boolean();
  host.nvlink = read_host_nvlink(field.get("nvlink", "true"));
}

void read_host_overrides(ReadContext& context, const Field& root) {
  for (const Field& item : root.get("overrides").items()) {
    item.check_keys({"hosts", "mtu", "socket"});
    const std::vector<Field> hosts = item.require("hosts", "[5]").items();
    if (item.has("socket")) read_guest_socket(context, item.get("socket"), hosts);
    // An item with neither key is reported as lacking its `mtu`.
    if (item.has("mtu") || !item.has("socket")) read_mtu_override(context, item, hosts);
  }
}

}  // namespace verbatim::study
