#include <sys/un.h>

#include "study/input/document/parameters.hpp"
#include "study/input/scenario/reader.hpp"

namespace verbatim::study {

void Reader::read_host(const Field& root) {
  const Field field = root.section(
      "host", {"gpus", "nics", "gpu_doorbell", "gpu_memory", "dma_buf", "peer_access", "nvlink"});
  scenario.cluster.host = {field.get("gpus", "1").integer(1, machine::kMostDevices),
                           field.get("nics", "1").integer(1, machine::kMostDevices),
                           field.get("gpu_doorbell", "true").as(parse_boolean),
                           field.get("gpu_memory", "true").as(parse_boolean),
                           field.get("peer_access", "true").as(parse_boolean),
                           field.get("dma_buf", "false").as(parse_boolean)};
  std::optional<machine::NvlinkSpec>& nvlink = scenario.cluster.host.nvlink;
  const Field links = field.get("nvlink", "true");
  if (!enabled(links, {"rate", "delay", "switch_latency"})) return nvlink.reset();
  FieldParameters read(links);
  read.rate("rate", nvlink.emplace().rate);
  read.time("delay", nvlink->delay, {});
  read.time("switch_latency", nvlink->switch_latency, {});
}

void Reader::read_overrides(const Field& root) {
  for (const Field& change : root.list("overrides")) {
    change.with_keys({"hosts", "mtu", "socket"});
    const std::vector<Field> hosts = change.required("hosts", "[5]").items();
    if (change.has("socket")) {
      const Field socket = change.get("socket", {});
      const std::string path = socket.path(folder);
      if (hosts.size() != 1) socket.fail("a socket serves one host. Give each host an entry of its own");
      if (path.size() >= sizeof(sockaddr_un::sun_path))
        socket.fail(path + " is too long for a socket. Use a shorter path");
      if (scenario.cluster.nic.link_layer != fabric::LinkLayer::kEthernet)
        socket.fail("a guest speaks RoCE only. Use `fabric.kind: roce`");
      scenario.cluster.sockets[host(hosts[0]) * scenario.cluster.host.nics] = path;
      if (!change.has("mtu")) continue;
    }
    const std::uint32_t mtu = read_mtu(change.required("mtu", "1024"));
    if (scenario.cluster.nic.on_nvlink) note_foreign(change, {"mtu"});
    for (const Field& id : hosts)
      scenario.cluster.mtu_overrides[host(id)] = scenario.cluster.nic.on_nvlink ? fabric::kNvlinkMtu : mtu;
  }
}

}  // namespace verbatim::study
