#include <fmt/core.h>
#include <sys/un.h>

#include <algorithm>
#include <bit>

#include "emu/nic/address.hpp"
#include "study/input/limits.hpp"
#include "study/input/reader.hpp"

namespace verbatim::study {
namespace {

std::uint32_t read_mtu(const Field& field) {
  const std::uint64_t mtu = field.size();
  if (mtu < 256 || mtu > fabric::kLargestMtu || !std::has_single_bit(mtu)) {
    field.fail(fmt::format("{} is not an RDMA MTU. Use 256, 512, 1024, 2048 or 4096", field.text()));
  }
  return static_cast<std::uint32_t>(mtu);
}

fabric::Topology generate(const Field& field, std::string_view kind, const fabric::LinkSpec& link) {
  if (kind == "back_to_back") return fabric::back_to_back(link);
  if (kind == "star") return fabric::star(field.get("hosts", "2").integer(1, kMostHosts), link);
  if (kind == "fat_tree") {
    const Field k = field.required("k", "8");
    if (k.integer(2, 80) % 2 != 0) k.fail("a fat tree's k is even. Add or subtract 1");
    return fabric::fat_tree(k.integer(2, 80), link);
  }
  const std::uint32_t leaves = field.required("leaves", "4").integer(1, kMostHosts);
  const std::uint32_t spines =
      field.required("spines", "2").integer(1, std::min(kMostLinks / leaves, kMostHosts));
  return fabric::leaf_spine(leaves, spines,
                            field.required("hosts_per_leaf", "8").integer(1, kMostHosts / leaves), link);
}

void read_topology(Reader& reader, const Field& parent) {
  const Words all{"kind", "hosts", "leaves", "spines", "hosts_per_leaf", "k", "file"};
  const Field field = parent.get("topology", "star");
  expand(field.node());
  field.with_keys(all);
  const std::string_view kind =
      (field.has("file") ? field.get("kind", "file") : field.required("kind", "star"))
          .choice({"back_to_back", "star", "leaf_spine", "fat_tree", "file"}, {"rail", "custom"});
  const std::map<std::string_view, Words> used{{"back_to_back", {}},
                                               {"star", {"hosts"}},
                                               {"leaf_spine", {"leaves", "spines", "hosts_per_leaf"}},
                                               {"fat_tree", {"k"}},
                                               {"file", {"file"}}};
  Words unused(all.begin() + 1, all.end());
  std::erase_if(unused, [&](std::string_view key) { return std::ranges::count(used.at(kind), key) > 0; });
  reader.note_unused(field, unused, fmt::format("the topology is {}", kind));

  fabric::Topology& topology = reader.scenario.cluster.topology;
  if (kind == "file") {
    const Field name = field.required("file", "topology.txt");
    const std::filesystem::path file = name.path(reader.folder);
    TopologyFile read = parse_hpcc_topology(read_file(file, name.place()), file, reader.scenario.notes);
    topology = std::move(read.topology);
    reader.file_hosts = std::move(read.hosts);
    reader.note_unused(parent, {"link"}, "the topology file gives each link's rate and delay");
    return;
  }
  const fabric::LinkSpec usual;
  const Field link = parent.section("link", {"rate", "delay"});
  topology =
      generate(field, kind,
               {link.get("rate", exact(usual.rate)).rate(), link.get("delay", exact(usual.delay)).time()});
  for (fabric::HostId host = 0; host < topology.hosts; ++host) reader.file_hosts.emplace_back(host);
}

void equip_hosts(Reader& reader, const Field& parent) {
  machine::ClusterSpec& cluster = reader.scenario.cluster;
  if (std::uint64_t{cluster.topology.hosts} * std::max(cluster.host.gpus, cluster.host.nics) > kMostHosts) {
    parent.get("topology", {})
        .fail(fmt::format("its hosts have more than {} GPUs or NICs in all. Use fewer hosts, or lower "
                          "host.gpus and host.nics",
                          kMostHosts));
  }
  cluster.topology = fabric::with_nics(cluster.topology, cluster.host.nics);
  for (std::optional<fabric::HostId>& number : reader.file_hosts) {
    if (number) *number *= cluster.host.gpus;
  }
}

// `false`, or the map that `true` is short for.
bool enabled(const Field& field, const Words& keys) {
  if (field.node().kind == Node::Kind::kScalar && !field.as(parse_boolean)) return false;
  expand(field.node());
  field.with_keys(keys);
  return true;
}

std::optional<fabric::PfcSpec> read_pfc(const Field& field) {
  if (!enabled(field, {"priorities", "alpha", "resume_offset", "headroom"})) return std::nullopt;
  fabric::PfcSpec pfc;
  if (const Field priorities = field.get("priorities", "all"); priorities.node().text != "all") {
    pfc.priorities = 0;
    for (const Field& priority : priorities.items())
      pfc.priorities |= static_cast<std::uint8_t>(1U << priority.integer(0, 7));
  }
  pfc.alpha = field.get("alpha", fmt::format("{}", pfc.alpha)).number(1e-6, 1024);
  pfc.resume_offset = field.get("resume_offset", std::to_string(pfc.resume_offset)).size();
  if (const Field headroom = field.get("headroom", "auto"); headroom.text() != "auto")
    pfc.headroom = headroom.size();
  return pfc;
}

std::optional<fabric::EcnSpec> read_ecn(const Field& field) {
  if (!enabled(field, {"kmin", "kmax", "pmax"})) return std::nullopt;
  fabric::EcnSpec ecn;
  ecn.kmin = field.get("kmin", fmt::format("{}KB", ecn.kmin / 1000)).size();
  ecn.kmax = field.get("kmax", fmt::format("{}KB", ecn.kmax / 1000)).size();
  ecn.pmax = field.get("pmax", fmt::format("{}", ecn.pmax)).as(parse_probability);
  if (ecn.kmin > ecn.kmax)
    field.fail(fmt::format("kmin ({} B) is above kmax ({} B). Lower the one or raise the other", ecn.kmin,
                           ecn.kmax));
  return ecn;
}

void check_buffer(const Field& buffer, const machine::ClusterSpec& cluster) {
  const fabric::Topology& topology = cluster.topology;
  std::vector<std::uint64_t> headroom(topology.nodes());
  for (const fabric::Topology::Link& link : topology.links) {
    for (const fabric::NodeId node : {link.a, link.b}) {
      headroom[node] +=
          node < topology.hosts ? 0 : std::min(cluster.switches.headroom(link.spec), std::uint64_t{1} << 42);
    }
  }
  constexpr std::uint64_t kTwoPackets =
      2 * fabric::wire_size(fabric::Framing::kRoceV2Ipv6, fabric::Opcode::kWriteOnly, fabric::kLargestMtu);
  const auto worst = std::ranges::max_element(headroom);
  if (topology.nodes() == topology.hosts || *worst + kTwoPackets <= cluster.switches.buffer) return;
  if (*worst == 0)
    buffer.fail(
        fmt::format("{} does not hold two packets. Raise it to {} or more", buffer.text(), kTwoPackets));
  buffer.fail(
      fmt::format("{} is too small: {} needs {} for PFC headroom alone. Raise the buffer above {}, or lower "
                  "fabric.pfc.headroom",
                  buffer.text(), topology.name(static_cast<fabric::NodeId>(worst - headroom.begin())),
                  show_size(static_cast<double>(*worst)), *worst + kTwoPackets));
}

// The default latency is what is claimed for a QM8790. The default buffer is the most that credits can
// announce.
void read_infiniband(Reader& reader, const Field& parent, const Field& switches) {
  machine::ClusterSpec& cluster = reader.scenario.cluster;
  reader.note_unused(parent, {"pfc", "ecn"}, "the fabric is infiniband");
  reader.note_unused(switches, {"buffer", "lossy_alpha"}, "the fabric is infiniband");
  if (cluster.topology.hosts >= nic::kFirstMulticastLid)
    parent.get("topology", {})
        .fail(
            fmt::format("an InfiniBand subnet has LIDs for {} NICs. Use fewer", nic::kFirstMulticastLid - 1));
  const Field buffer = parent.section("credits", {"buffer"}).get("buffer", "128KiB");
  constexpr std::uint64_t kOnePacket = std::uint64_t{66} * fabric::kCreditBytes;
  if (buffer.size() < kOnePacket || buffer.size() > 1U << 30)
    buffer.fail(fmt::format("{} is out of range. Use from {} B, which is one packet, to 1GiB", buffer.text(),
                            kOnePacket));
  cluster.nic.link_layer = fabric::LinkLayer::kInfiniBand;
  cluster.switches = {.latency = switches.get("latency", "130ns").time(),
                      .pfc = std::nullopt,
                      .ecn = std::nullopt,
                      .credits = static_cast<std::uint32_t>(buffer.size() / fabric::kCreditBytes)};
}

}  // namespace

void Reader::read_fabric(const Field& fabric) {
  fabric.with_keys({"kind", "topology", "link", "mtu", "routing", "switch", "pfc", "ecn", "credits"});
  const std::string_view kind = fabric.get("kind", "roce").choice({"roce", "infiniband"}, {"voq", "nvlink"});
  read_topology(*this, fabric);
  equip_hosts(*this, fabric);
  scenario.cluster.nic.mtu = read_mtu(fabric.get("mtu", "4096"));
  fabric.get("routing", "ecmp").choice({"ecmp"}, {"adaptive", "spray"});
  const Field switches = fabric.section("switch", {"latency", "buffer", "lossy_alpha"});
  if (kind == "infiniband") return read_infiniband(*this, fabric, switches);

  note_unused(fabric, {"credits"}, "the fabric is roce");
  fabric::SwitchSpec& spec = scenario.cluster.switches;
  spec.latency = switches.get("latency", exact(spec.latency)).time();
  const Field buffer = switches.get("buffer", fmt::format("{}MiB", spec.buffer >> 20));
  spec.buffer = buffer.size();
  spec.lossy_alpha = switches.get("lossy_alpha", fmt::format("{}", spec.lossy_alpha)).number(1e-6, 1024);
  spec.pfc = read_pfc(fabric.get("pfc", "true"));
  spec.ecn = read_ecn(fabric.get("ecn", "true"));
  check_buffer(buffer, scenario.cluster);
}

void Reader::read_host(const Field& root) {
  const Field field = root.section("host", {"gpus", "nics", "gpu_doorbell", "gpu_memory", "peer_access"});
  scenario.cluster.host = {field.get("gpus", "1").integer(1, machine::kMostDevices),
                           field.get("nics", "1").integer(1, machine::kMostDevices),
                           field.get("gpu_doorbell", "true").as(parse_boolean),
                           field.get("gpu_memory", "true").as(parse_boolean),
                           field.get("peer_access", "true").as(parse_boolean)};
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
    for (const Field& id : hosts) scenario.cluster.mtu_overrides[host(id)] = mtu;
  }
}

}  // namespace verbatim::study
