// Reads the patterns that are a plain list of flows: `flows`, `incast`, `permutation`, `all_to_all` and
// `poisson`.
//
// The last argument of `require` is not a default, but an example for the error message.
#include <fmt/core.h>

#include <algorithm>

#include "study/input/formats/flow_files.hpp"
#include "study/input/formats/size_distribution.hpp"
#include "study/input/limits.hpp"
#include "study/input/patterns/pattern.hpp"
#include "workloads/collectives.hpp"

namespace verbatim::study {
namespace {

using workloads::Flow;

std::uint64_t read_flow_bytes(const Field& map) {
  return map.require("size", "2MB").parse_with(parse_flow_size);
}

// Returns the workload's default flow, with the workload's `size`.
Flow read_sized_flow(const PatternReader& reader) {
  Flow flow = reader.default_flow();
  flow.bytes = read_flow_bytes(reader.field);
  return flow;
}

void read_incast(const PatternReader& reader) {
  const std::vector<std::uint32_t> ranks = reader.read_ranks(/*min_count=*/1);
  reader.add_to_flow_total(static_cast<double>(ranks.size()));
  const Flow flow = read_sized_flow(reader);
  const std::uint32_t receiver = reader.context.read_rank(reader.field.get("to", "0"));
  reader.workload.flows = workloads::incast(ranks, receiver, flow);
}

void read_permutation(const PatternReader& reader) {
  const std::vector<std::uint32_t> ranks = reader.read_ranks();
  reader.add_to_flow_total(static_cast<double>(ranks.size()));
  reader.workload.flows = workloads::permutation(ranks, reader.seed(), read_sized_flow(reader));
}

void read_all_to_all(const PatternReader& reader) {
  Workload& workload = reader.workload;
  const RankGroups groups = reader.read_groups();
  const Flow flow = read_sized_flow(reader);
  const auto group_size = static_cast<double>(groups[0].size());
  reader.add_to_flow_total(static_cast<double>(groups.size()) * group_size * (group_size - 1));
  for (const std::vector<std::uint32_t>& group : groups) {
    const std::vector<Flow> flows = workloads::all_to_all(group, flow);
    workload.flows.insert(workload.flows.end(), flows.begin(), flows.end());
  }
  workload.collective_size = {.bytes = group_size * static_cast<double>(flow.bytes),
                              .bus_factor = bus_factor(workloads::Collective::kAllToAll, groups[0].size())};
}

// Reads either one `size` for all flows, or a file of `sizes`.
workloads::SizeDistribution read_poisson_sizes(const PatternReader& reader) {
  const Field& field = reader.field;
  if (field.has("size")) {
    if (field.has("sizes")) field.fail("the workload has both 'size' and 'sizes'. Remove one");
    reader.context.note_unused(field, {"size_unit"}, "no file gives the sizes");
    const double bytes = std::max(1.0, static_cast<double>(read_flow_bytes(field)));
    return {.points = {{.bytes = bytes, .cumulative_share = 1}}};
  }
  const DataFile file = reader.context.read_file(field.require("sizes", "distribution.txt"));
  std::optional<std::uint64_t> size_unit_bytes;
  if (field.has("size_unit")) {
    const Field size_unit = field.get("size_unit");
    size_unit_bytes = size_unit.parse_with(parse_flow_size);
    if (size_unit_bytes == 0U) size_unit.fail("the unit is 0. Give one byte or more, such as 1460B");
  }
  return parse_size_distribution(file.text, file.name, size_unit_bytes);
}

// Returns the rank's share of its NIC's link, which is less than the whole link if GPUs share a NIC. The GPUs
// on one PCIe switch share one.
double rank_bits_per_second(const machine::ClusterSpec& cluster, std::uint32_t rank) {
  const fabric::HostId nic = cluster.host.nic_of_rank(rank);
  const auto is_nic_link = [&](const fabric::Topology::Link& link) { return link.a == nic || link.b == nic; };
  const Rate link_rate = std::ranges::find_if(cluster.topology.links, is_nic_link)->spec.rate;
  const double share = static_cast<double>(cluster.host.pcie_switches()) / cluster.host.gpus;
  return link_rate.bits_per_second() * share;
}

void read_poisson(const PatternReader& reader) {
  const auto& [context, field, workload] = reader;
  const std::vector<std::uint32_t> ranks = reader.read_ranks();
  const workloads::SizeDistribution sizes = read_poisson_sizes(reader);
  const Field load_field = field.require("load", "30%");
  const double load = load_field.as_probability();
  if (load == 0) load_field.fail("with no load there are no flows. Give a load such as 30%");
  const std::uint64_t duration_ns = field.require("duration", "1ms").as_nanoseconds();

  const double offered_bits_per_second = rank_bits_per_second(context.scenario.cluster, ranks[0]) * load;
  const double mean_gap_ns = sizes.mean() * 8e9 / offered_bits_per_second;
  reader.add_to_flow_total(static_cast<double>(ranks.size()) * static_cast<double>(duration_ns) /
                           mean_gap_ns);
  workload.flows =
      workloads::poisson(ranks, sizes, mean_gap_ns, duration_ns, reader.seed(), reader.default_flow());
  if (workload.flows.empty()) field.fail("no flow starts in this time. Raise the load or the duration");
}

// In a file of the htsim simulator, a flow may be triggered by the end of other flows. Such flows cannot be a
// plain list, so they become workload.script, a function that later adds them to the ranks' plans.
void add_htsim_flows(const PatternReader& reader, std::vector<workloads::DependentFlow> flows) {
  Workload& workload = reader.workload;
  const auto is_triggered = [](const workloads::DependentFlow& entry) { return !entry.conditions.empty(); };
  if (std::ranges::none_of(flows, is_triggered)) {
    for (const workloads::DependentFlow& entry : flows) workload.flows.push_back(entry.flow);
    return;
  }
  reader.add_to_flow_total(static_cast<double>(flows.size()));
  std::uint64_t last_start_ns = 0;
  for (workloads::DependentFlow& entry : flows) {
    workload.ranks.insert(workload.ranks.end(), {entry.flow.source, entry.flow.destination});
    // The parser has added the workload's start time, but for a script the builder adds that time.
    entry.flow.start_ns -= workload.setting.start_ns;
    last_start_ns = std::max(last_start_ns, entry.flow.start_ns);
  }
  reader.add_to_wait_total(static_cast<double>(last_start_ns));
  workload.script = [flows = std::move(flows)](workloads::Builder& builder) {
    add_dependent_flows(builder, flows);
  };
}

void read_flow_file(const PatternReader& reader, const Field& path) {
  const auto& [context, field, workload] = reader;
  const machine::ClusterSpec& cluster = context.scenario.cluster;
  const DataFile data = context.read_file(path);
  const FlowFile file{.text = data.text,
                      .name = data.name,
                      .rank_count = cluster.ranks(),
                      .gpus_per_host = cluster.host.gpus,
                      .default_flow = reader.default_flow(),
                      .notes = context.scenario.notes};
  context.note_unused(field, {"size"}, "the flow file gives each flow's size");
  switch (detect_flow_format(file.text, file.name)) {
    case FlowFormat::kCsv: workload.flows = parse_csv_flows(file); break;
    case FlowFormat::kHtsim: add_htsim_flows(reader, parse_htsim_flows(file)); break;
    case FlowFormat::kHpcc:
      workload.flows = parse_hpcc_flows(file.text, file.name, context.rank_of_hpcc_node, file.notes);
      for (Flow& flow : workload.flows) flow.start_ns += workload.setting.start_ns;
      break;
  }
}

// Reads an item such as {src: 1, dst: 0, size: 2MB}. `flow` has the workload's defaults.
Flow read_listed_flow(const PatternReader& reader, const Field& item, Flow flow) {
  constexpr std::uint16_t kMinRoceSourcePort = 0xc000;  // The start of UDP's dynamic ports.
  item.check_keys({"src", "dst", "size", "start", "class", "src_port"});
  flow.source = reader.context.read_rank(item.require("src", "1"));
  flow.destination = reader.context.read_rank(item.require("dst", "0"));
  if (item.has("size") || !reader.field.has("size")) flow.bytes = read_flow_bytes(item);
  flow.start_ns += item.get("start", "0ns").as_nanoseconds();
  flow.priority =
      item.get("class", std::to_string(flow.priority)).as_integer<std::uint8_t>(0, kMaxFlowPriority);
  if (item.has("src_port")) {
    const Field port = item.get("src_port");
    flow.source_port = port.as_integer<std::uint16_t>(kMinRoceSourcePort, UINT16_MAX);
    if (reader.workload.run_on != RunOn::kModel)
      port.fail(
          "gdaki chooses the ports of ranks that are processes. Remove this key, or use `run_on: model`");
  }
  if (flow.source == flow.destination)
    item.fail(fmt::format("src and dst are both {}. A flow joins two different ranks", flow.source));
  return flow;
}

// The flows are given as `file: PATH`, as `flows: {file: PATH}`, or as a list under `flows`.
void read_flows(const PatternReader& reader) {
  const Field& field = reader.field;
  if (field.has("file")) {
    if (field.has("flows")) field.fail("the workload has both 'flows' and 'file'. Remove one");
    read_flow_file(reader, field.get("file"));
  } else if (const Field flows = field.require("flows", "[{src: 1, dst: 0, size: 2MB}]"); flows.has("file")) {
    flows.check_keys({"file"});
    read_flow_file(reader, flows.get("file"));
  } else {
    const Flow defaults = field.has("size") ? read_sized_flow(reader) : reader.default_flow();
    for (const Field& item : flows.items())
      reader.workload.flows.push_back(read_listed_flow(reader, item, defaults));
  }
  reader.add_to_flow_total(static_cast<double>(reader.workload.flows.size()));
}

}  // namespace

std::vector<PatternKind> flow_patterns() {
  return {
      {.name = "flows", .keys = {"flows", "file", "size"}, .read = read_flows},
      {.name = "incast", .keys = {"ranks", "size", "to"}, .read = read_incast},
      {.name = "permutation", .keys = {"ranks", "size"}, .read = read_permutation},
      {.name = "all_to_all", .keys = {"ranks", "size", "groups", "placement"}, .read = read_all_to_all},
      {.name = "poisson",
       .keys = {"ranks", "size", "sizes", "size_unit", "load", "duration"},
       .read = read_poisson},
  };
}

}  // namespace verbatim::study
