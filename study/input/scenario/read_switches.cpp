// Reads the keys of the `fabric` section that configure the switches: their latency, buffers, flow control,
// congestion marking and in-network reduction. Which keys apply depends on the kind of fabric.
#include <fmt/core.h>

#include <algorithm>

#include "emu/fabric/link/credits.hpp"
#include "study/input/document/parameters.hpp"
#include "study/input/scenario/sections.hpp"

namespace verbatim::study {
namespace {

using fabric::Kind;

// Sizes are limited to this, so that a sum over all ports cannot overflow.
constexpr std::uint64_t kMaxSwitchMemoryBytes = std::uint64_t{1} << 42;
// The range of alpha, the share of the free shared buffer that one queue may fill.
constexpr double kMinBufferAlpha = 1e-6;
constexpr double kMaxBufferAlpha = 1024;

std::uint64_t pfc_headroom_bytes(const fabric::SwitchSpec& switches, const fabric::Topology::Link& link) {
  return std::min(switches.headroom(link.spec), kMaxSwitchMemoryBytes);
}

std::optional<fabric::WatchdogSpec> read_pfc_watchdog(const Field& field) {
  if (!field.expand_if_enabled({"detect", "restore"})) return std::nullopt;
  fabric::WatchdogSpec watchdog;
  FieldParameters parameters(field);
  parameters.time("detect", watchdog.detect, /*min=*/10us);
  parameters.time("restore", watchdog.restore, /*min=*/0ns);
  return watchdog;
}

std::optional<fabric::PfcSpec> read_pfc(ReadContext& context, const Field& field) {
  // A switch renews a pause when half of its time has passed, and the new pause frame may wait behind a
  // packet. So a pause must last several packets. One quantum is the time that 64 bytes take on the link.
  constexpr std::uint32_t kBytesPerQuantum = 64;
  constexpr std::uint32_t kMinQuanta = 4 * fabric::kMaxPacketBytes / kBytesPerQuantum;
  if (!field.expand_if_enabled({"priorities", "alpha", "resume_offset", "headroom", "quanta", "watchdog"}))
    return std::nullopt;
  fabric::PfcSpec pfc;
  FieldParameters parameters(field);
  parameters.priorities("priorities", pfc.priorities);
  parameters.size_or_auto("headroom", pfc.headroom);
  pfc.quanta =
      field.get("quanta", std::to_string(pfc.quanta)).as_integer<std::uint16_t>(kMinQuanta, UINT16_MAX);
  if (context.scenario.cluster.switches.kind->has_voqs) {
    context.note_unused_by_fabric(field, {"alpha", "resume_offset", "watchdog"});
    return pfc;
  }
  parameters.number("alpha", pfc.alpha, kMinBufferAlpha, kMaxBufferAlpha);
  pfc.resume_offset = field.get("resume_offset", std::to_string(pfc.resume_offset)).as_size();
  pfc.watchdog = read_pfc_watchdog(field.get("watchdog", "false"));
  return pfc;
}

std::optional<fabric::EcnSpec> read_ecn(const Field& field) {
  if (!field.expand_if_enabled({"kmin", "kmax", "pmax"})) return std::nullopt;
  fabric::EcnSpec ecn;
  ecn.kmin = field.get("kmin", fmt::format("{}KB", ecn.kmin / 1000)).as_size();
  ecn.kmax = field.get("kmax", fmt::format("{}KB", ecn.kmax / 1000)).as_size();
  ecn.pmax = field.get("pmax", fmt::format("{}", ecn.pmax)).as_probability();
  if (ecn.kmin > ecn.kmax)
    field.fail(
        fmt::format("kmin ({} B) is above kmax ({} B). Lower kmin, or raise kmax", ecn.kmin, ecn.kmax));
  return ecn;
}

// A switch's shared buffer must hold the PFC headroom of all its ports, and two packets more.
void check_shared_buffer(const Field& buffer, const machine::ClusterSpec& cluster) {
  constexpr std::uint64_t kTwoPacketsBytes =
      2 * fabric::wire_size(fabric::Framing::kRoceV2Ipv6, fabric::Opcode::kWriteOnly, fabric::kMaxMtu);
  const fabric::Topology& topology = cluster.topology;
  const bool has_switches = topology.node_count() > topology.hosts;
  if (!has_switches) return;
  std::vector<std::uint64_t> headroom_by_node(topology.node_count());
  for (const fabric::Topology::Link& link : topology.links) {
    for (const fabric::NodeId node : {link.a, link.b}) {
      if (node >= topology.hosts) headroom_by_node[node] += pfc_headroom_bytes(cluster.switches, link);
    }
  }
  const auto max_headroom = std::ranges::max_element(headroom_by_node);
  const std::uint64_t required_bytes = *max_headroom + kTwoPacketsBytes;
  if (cluster.switches.buffer >= required_bytes) return;
  if (*max_headroom == 0) {
    buffer.fail(
        fmt::format("{} does not hold two packets. Raise it to {} or more", buffer.text(), required_bytes));
  }
  const auto neediest_switch = static_cast<fabric::NodeId>(max_headroom - headroom_by_node.begin());
  buffer.fail(
      fmt::format("{} is too small: {} needs {} for PFC headroom alone. Raise the buffer above {}, or lower "
                  "fabric.pfc.headroom",
                  buffer.text(), topology.name(neediest_switch),
                  format_size(static_cast<double>(*max_headroom)), required_bytes));
}

void read_shared_buffer(const Field& switch_section, machine::ClusterSpec& cluster) {
  FieldParameters parameters(switch_section);
  parameters.size("buffer", cluster.switches.buffer);
  parameters.number("lossy_alpha", cluster.switches.lossy_alpha, kMinBufferAlpha, kMaxBufferAlpha);
  check_shared_buffer(switch_section.get("buffer"), cluster);
}

// In a scheduled fabric, a packet waits at its first switch, in a virtual output queue (VOQ), until its last
// port has room for it. That switch divides its memory equally among its hosts. Each share must hold that
// host's PFC headroom and four packets.
void check_voq_memory(const Field& voq, const machine::ClusterSpec& cluster) {
  const fabric::Topology& topology = cluster.topology;
  std::vector<std::uint64_t> hosts_by_switch(topology.node_count());
  std::uint64_t bytes_per_host = 0;
  for (const fabric::Topology::Link& link : topology.links) {
    if (!is_host_link(topology, link)) continue;
    bytes_per_host =
        std::max(bytes_per_host, pfc_headroom_bytes(cluster.switches, link) + 4 * fabric::kMaxPacketBytes);
    const fabric::NodeId switch_node = std::max(link.a, link.b);  // Switches are numbered after hosts.
    ++hosts_by_switch[switch_node];
  }
  const std::uint64_t required_bytes = bytes_per_host * std::ranges::max(hosts_by_switch);
  if (cluster.switches.voq.on_chip + cluster.switches.voq.deep_memory < required_bytes) {
    voq.fail(
        fmt::format("on_chip and deep_memory cannot hold the hosts' PFC headroom and a few packets. Raise "
                    "their sum to {} or more",
                    required_bytes));
  }
}

void read_voq(const Field& fabric, machine::ClusterSpec& cluster) {
  const Field field = fabric.section("voq", {"cell", "credit", "egress_buffer", "on_chip", "deep_memory",
                                             "deep_latency", "deep_rate", "speedup", "timeout"});
  fabric::VoqSpec& voq = cluster.switches.voq;
  FieldParameters parameters(field);
  std::uint64_t cell_bytes = voq.cell;
  parameters.size_in_range("cell", cell_bytes, /*min=*/64, fabric::kMaxMtu);
  voq.cell = static_cast<std::uint32_t>(cell_bytes);
  parameters.size_in_range("credit", voq.credit, /*min=*/64, /*max=*/1 << 20);
  parameters.size_or_auto("egress_buffer", voq.egress_buffer);
  parameters.size_in_range("on_chip", voq.on_chip, /*min=*/0, kMaxSwitchMemoryBytes);
  parameters.size_in_range("deep_memory", voq.deep_memory, /*min=*/0, kMaxSwitchMemoryBytes);
  parameters.time("deep_latency", voq.deep_latency, /*min=*/0ns);
  parameters.rate("deep_rate", voq.deep_rate);
  parameters.number("speedup", voq.speedup, /*min=*/0.1, /*max=*/10);
  parameters.time("timeout", voq.timeout, /*min=*/1us);
  check_voq_memory(field, cluster);
}

// NVLink's buffers cannot be configured. They are sized for the link with the most bytes in flight.
std::uint32_t credits_for_longest_link(const machine::ClusterSpec& cluster) {
  const fabric::SwitchSpec& spec = cluster.switches;
  std::uint32_t credits = 0;
  for (const fabric::Topology::Link& link : cluster.topology.links)
    credits = std::max(credits, spec.kind->credits_for_link(link.spec, spec.latency));
  return credits;
}

std::uint32_t read_infiniband_credits(const Field& fabric) {
  constexpr std::uint64_t kCreditsPerPacket = 66;  // This covers a payload of 4096 bytes and its headers.
  constexpr std::uint64_t kMinBytes = kCreditsPerPacket * fabric::kCreditBytes;
  constexpr std::uint64_t kMaxBytes = 1 << 30;
  // The default is the largest buffer that InfiniBand's flow control packets can advertise.
  const Field buffer = fabric.section("credits", {"buffer"}).get("buffer", "128KiB");
  const std::uint64_t bytes = buffer.as_size();
  if (bytes < kMinBytes || bytes > kMaxBytes) {
    buffer.fail(fmt::format("{} is out of range. Use a size from {} B, which is one packet, to 1GiB",
                            buffer.text(), kMinBytes));
  }
  return static_cast<std::uint32_t>(bytes / fabric::kCreditBytes);
}

fabric::FecnSpec read_fecn(const Field& fabric) {
  fabric::FecnSpec fecn;
  FieldParameters parameters(fabric.section("fecn", {"threshold", "marking_rate"}));
  parameters.size("threshold", fecn.threshold);
  parameters.integer("marking_rate", fecn.marking_rate, 0, UINT16_MAX);
  return fecn;
}

// InfiniBand and NVLink use credits.
void read_credit_flow_control(ReadContext& context, const Field& fabric) {
  fabric::SwitchSpec& spec = context.scenario.cluster.switches;
  context.note_unused_by_fabric(fabric, {"pfc", "ecn"});
  spec.pfc.reset();
  spec.ecn.reset();
  // Only NVLink has this function, which computes its credits. InfiniBand's come from the scenario.
  if (spec.kind->credits_for_link != nullptr) {
    spec.credits = credits_for_longest_link(context.scenario.cluster);
  } else {
    spec.credits = read_infiniband_credits(fabric);
    spec.fecn = read_fecn(fabric);
  }
}

// RoCE and the scheduled (VOQ) fabric use PFC and ECN.
void read_ethernet_flow_control(ReadContext& context, const Field& fabric, const Field& switch_section) {
  machine::ClusterSpec& cluster = context.scenario.cluster;
  fabric::SwitchSpec& spec = cluster.switches;
  spec.pfc = read_pfc(context, fabric.get("pfc", "true"));
  spec.ecn = read_ecn(fabric.get("ecn", "true"));
  cluster.nic.lossless_priorities = spec.lossless_priorities();
  if (spec.kind->has_voqs) {
    read_voq(fabric, cluster);
  } else {
    read_shared_buffer(switch_section, cluster);
  }
}

// Returns how many packets a switch can be reducing at once, or nothing if the switches do not reduce.
std::optional<std::uint32_t> read_reduction_slots(const Field& fabric, const Kind& kind) {
  constexpr std::uint32_t kMaxSlots = 1 << 20;
  const Field reduction = fabric.get("reduction", kind.is_reduction_on_by_default ? "true" : "false");
  if (!reduction.expand_if_enabled({"slots"})) return std::nullopt;
  return reduction.get("slots", std::to_string(kind.default_reduction_slots)).as_integer(1, kMaxSlots);
}

}  // namespace

void read_switches(ReadContext& context, const Field& fabric) {
  fabric::SwitchSpec& spec = context.scenario.cluster.switches;
  const Kind& kind = *spec.kind;
  const Field switch_section = fabric.section("switch", {"latency", "buffer", "lossy_alpha"});
  spec.latency = switch_section.get("latency", format_exact(kind.default_switch_latency)).as_time();

  const bool has_configurable_credits = kind.uses_credits && kind.credits_for_link == nullptr;
  if (!kind.has_shared_buffer) context.note_unused_by_fabric(switch_section, {"buffer", "lossy_alpha"});
  if (!has_configurable_credits) context.note_unused_by_fabric(fabric, {"credits", "fecn"});
  if (!kind.has_voqs) context.note_unused_by_fabric(fabric, {"voq"});
  if (kind.default_reduction_slots == 0) {
    context.note_unused_by_fabric(fabric, {"reduction"});
  } else {
    spec.reduction_slots = read_reduction_slots(fabric, kind);
  }

  if (kind.uses_credits) {
    read_credit_flow_control(context, fabric);
  } else {
    read_ethernet_flow_control(context, fabric, switch_section);
  }
}

}  // namespace verbatim::study
