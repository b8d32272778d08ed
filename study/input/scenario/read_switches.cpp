// The buffers and the flow control of each kind of fabric.
#include <fmt/core.h>

#include <algorithm>

#include "study/input/document/parameters.hpp"
#include "study/input/scenario/reader.hpp"

namespace verbatim::study {
namespace {

using fabric::Kind;

constexpr std::uint64_t kLargestMemory = std::uint64_t{1} << 42;

std::optional<fabric::PfcSpec> read_pfc(Reader& reader, const Field& field) {
  if (!enabled(field, {"priorities", "alpha", "resume_offset", "headroom", "quanta", "watchdog"}))
    return std::nullopt;
  fabric::PfcSpec pfc;
  FieldParameters read(field);
  read.priorities("priorities", pfc.priorities);
  read.size_or_auto("headroom", pfc.headroom);
  // A pause is renewed at half of its time, and the frame may wait behind a packet.
  constexpr std::uint32_t kFewestQuanta = 4 * fabric::kLargestPacket / 64;
  pfc.quanta =
      field.get("quanta", std::to_string(pfc.quanta)).integer<std::uint16_t>(kFewestQuanta, UINT16_MAX);
  if (reader.scenario.cluster.switches.kind == Kind::kVoq) {
    reader.note_foreign(field, {"alpha", "resume_offset", "watchdog"});
    return pfc;
  }
  read.number("alpha", pfc.alpha, 1e-6, 1024);
  pfc.resume_offset = field.get("resume_offset", std::to_string(pfc.resume_offset)).size();
  if (const Field watchdog = field.get("watchdog", "false"); enabled(watchdog, {"detect", "restore"})) {
    FieldParameters(watchdog).time("detect", pfc.watchdog.emplace().detect, 10us);
    FieldParameters(watchdog).time("restore", pfc.watchdog->restore, {});
  }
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
          node < topology.hosts ? 0 : std::min(cluster.switches.headroom(link.spec), kLargestMemory);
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

void read_shared_buffer(const Field& switches, machine::ClusterSpec& cluster) {
  FieldParameters read(switches);
  read.size("buffer", cluster.switches.buffer);
  read.number("lossy_alpha", cluster.switches.lossy_alpha, 1e-6, 1024);
  check_buffer(switches.get("buffer", {}), cluster);
}

// Each host has an equal share of its switch's memory, which must hold its headroom and then some packets.
void check_memory(const Field& field, const machine::ClusterSpec& cluster) {
  const fabric::Topology& topology = cluster.topology;
  std::vector<std::uint64_t> hosts(topology.nodes());
  std::uint64_t needed = 0;
  for (const fabric::Topology::Link& link : topology.links) {
    if (std::min(link.a, link.b) >= topology.hosts) continue;
    const std::uint64_t each =
        std::min(cluster.switches.headroom(link.spec), kLargestMemory) + 4 * fabric::kLargestPacket;
    needed = std::max(needed, each);
    ++hosts[std::max(link.a, link.b)];
  }
  needed *= *std::ranges::max_element(hosts);
  if (cluster.switches.voq.on_chip + cluster.switches.voq.deep_memory < needed)
    field.fail(
        fmt::format("on_chip and deep_memory cannot hold the hosts' PFC headroom and a few packets. Raise "
                    "their sum to {} or more",
                    needed));
}

void read_voq(const Field& fabric, machine::ClusterSpec& cluster) {
  const Field field = fabric.section("voq", {"cell", "credit", "egress_buffer", "on_chip", "deep_memory",
                                             "deep_latency", "deep_rate", "speedup", "timeout"});
  fabric::VoqSpec& voq = cluster.switches.voq;
  FieldParameters read(field);
  std::uint64_t cell = voq.cell;
  read.size("cell", cell, 64, fabric::kLargestMtu);
  voq.cell = static_cast<std::uint32_t>(cell);
  read.size("credit", voq.credit, 64, 1 << 20);
  read.size_or_auto("egress_buffer", voq.egress_buffer);
  read.size("on_chip", voq.on_chip, 0, kLargestMemory);
  read.size("deep_memory", voq.deep_memory, 0, kLargestMemory);
  read.time("deep_latency", voq.deep_latency, {});
  read.rate("deep_rate", voq.deep_rate);
  read.number("speedup", voq.speedup, 0.1, 10);
  read.time("timeout", voq.timeout, 1us);
  check_memory(field, cluster);
}

// InfiniBand's default is the most that its credits can announce.
void read_credits(const Field& fabric, machine::ClusterSpec& cluster) {
  fabric::SwitchSpec& spec = cluster.switches;
  if (spec.kind == Kind::kNvlink) {
    spec.credits = 0;
    for (const fabric::Topology::Link& link : cluster.topology.links)
      spec.credits = std::max(
          spec.credits, fabric::nvlink_credits(link.spec.rate.bytes_in(2 * link.spec.delay + spec.latency)));
    return;
  }
  const Field buffer = fabric.section("credits", {"buffer"}).get("buffer", "128KiB");
  constexpr std::uint64_t kOnePacket = std::uint64_t{66} * fabric::kCreditBytes;
  if (buffer.size() < kOnePacket || buffer.size() > 1U << 30)
    buffer.fail(fmt::format("{} is out of range. Use from {} B, which is one packet, to 1GiB", buffer.text(),
                            kOnePacket));
  spec.credits = static_cast<std::uint32_t>(buffer.size() / fabric::kCreditBytes);
  FieldParameters fecn(fabric.section("fecn", {"threshold", "marking_rate"}));
  fecn.size("threshold", spec.fecn.emplace().threshold);
  fecn.integer("marking_rate", spec.fecn->marking_rate, 0, UINT16_MAX);
}

}  // namespace

void Reader::read_switches(const Field& fabric) {
  machine::ClusterSpec& cluster = scenario.cluster;
  fabric::SwitchSpec& spec = cluster.switches;
  const Field switches = fabric.section("switch", {"latency", "buffer", "lossy_alpha"});
  // With cut-through, the default is what is claimed for a QM8790.
  spec.latency = switches.get("latency", exact(spec.uses_credits() ? 130ns : spec.latency)).time();
  if (spec.kind != Kind::kRoce) note_foreign(switches, {"buffer", "lossy_alpha"});
  if (spec.kind != Kind::kInfiniBand) note_foreign(fabric, {"credits", "fecn"});
  note_foreign(fabric, {spec.kind == Kind::kVoq ? "reduction" : "voq"});
  if (spec.kind != Kind::kVoq) {
    const Field reduction = fabric.get("reduction", spec.kind == Kind::kNvlink ? "true" : "false");
    // Both estimates cover a round trip, which holds more of NVLink's small packets.
    if (enabled(reduction, {"slots"}))
      spec.reduction_slots =
          reduction.get("slots", spec.kind == Kind::kNvlink ? "8192" : "1024").integer(1, 1 << 20);
  }
  if (spec.uses_credits()) {
    note_foreign(fabric, {"pfc", "ecn"});
    spec.pfc.reset();
    spec.ecn.reset();
    return read_credits(fabric, cluster);
  }
  spec.pfc = read_pfc(*this, fabric.get("pfc", "true"));
  spec.ecn = read_ecn(fabric.get("ecn", "true"));
  cluster.nic.lossless = spec.lossless();
  spec.kind == Kind::kVoq ? read_voq(fabric, cluster) : read_shared_buffer(switches, cluster);
}

}  // namespace verbatim::study
