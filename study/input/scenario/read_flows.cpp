// The workloads that are a list of flows.
#include <fmt/core.h>

#include <algorithm>

#include "study/input/formats/flow_files.hpp"
#include "study/input/scenario/patterns.hpp"
#include "workloads/collectives.hpp"

namespace verbatim::study {
namespace {

using workloads::Flow;

Flow sized_shape(const Draft& draft) {
  Flow shape = draft.shape();
  shape.bytes = draft.field.required("size", "2MB").as(parse_flow_size);
  return shape;
}

void read_incast(const Draft& draft) {
  const std::vector<std::uint32_t> ranks = draft.ranks(1);
  draft.count(static_cast<double>(ranks.size()), 0);
  const Flow shape = sized_shape(draft);
  draft.workload.flows = workloads::incast(ranks, draft.reader.rank(draft.field.get("to", "0")), shape);
}

void read_permutation(const Draft& draft) {
  const std::vector<std::uint32_t> ranks = draft.ranks();
  draft.count(static_cast<double>(ranks.size()), 0);
  draft.workload.flows = workloads::permutation(ranks, draft.seed(), sized_shape(draft));
}

void read_all_to_all(const Draft& draft) {
  const auto groups = draft.groups();
  const Flow shape = sized_shape(draft);
  const auto size = static_cast<double>(groups[0].size());
  draft.count(static_cast<double>(groups.size()) * size * (size - 1), 0);
  for (const std::vector<std::uint32_t>& group : groups) {
    const std::vector<Flow> flows = workloads::all_to_all(group, shape);
    draft.workload.flows.insert(draft.workload.flows.end(), flows.begin(), flows.end());
  }
  draft.workload.bandwidth = {size * static_cast<double>(shape.bytes),
                              bus_factor(workloads::Collective::kAllToAll, groups[0].size())};
}

void read_poisson(const Draft& draft) {
  const Field& field = draft.field;
  const std::vector<std::uint32_t> ranks = draft.ranks();
  workloads::SizeDistribution sizes;
  if (field.has("size")) {
    if (field.has("sizes")) field.fail("it has both 'size' and 'sizes'. Remove one");
    draft.reader.note_unused(field, {"size_unit"}, "no file gives the sizes");
    sizes.points = {{std::max(1.0, static_cast<double>(sized_shape(draft).bytes)), 1}};
  } else {
    const Reader::File file = draft.reader.open(field.required("sizes", "distribution.txt"));
    std::optional<std::uint64_t> unit_bytes;
    if (field.has("size_unit")) unit_bytes = field.get("size_unit", {}).as(parse_flow_size);
    if (unit_bytes == 0) field.get("size_unit", {}).fail("it is 0. Give one byte or more, such as 1460B");
    sizes = parse_size_distribution(file.text, file.name, unit_bytes);
  }
  const Field load = field.required("load", "30%");
  if (load.as(parse_probability) == 0) load.fail("with no load there are no flows. Give one such as 30%");
  const std::uint64_t duration_ns = field.required("duration", "1ms").time_ns();
  const machine::ClusterSpec& cluster = draft.reader.scenario.cluster;
  const fabric::HostId nic = cluster.host.nic_of_rank(ranks[0]);
  const Rate rate = std::ranges::find_if(cluster.topology.links, [&](const auto& link) {
                      return link.a == nic || link.b == nic;
                    })->spec.rate;
  const double share =
      static_cast<double>(cluster.host.pcie_switches()) / cluster.host.gpus;  // ranks may share a NIC
  const double gap_ns = sizes.mean() * 8e9 / (rate.bits_per_second() * share * load.as(parse_probability));
  draft.count(static_cast<double>(ranks.size()) * static_cast<double>(duration_ns) / gap_ns, 0);
  draft.workload.flows = workloads::poisson(ranks, sizes, gap_ns, duration_ns, draft.seed(), draft.shape());
  if (draft.workload.flows.empty()) field.fail("no flow starts in this time. Raise the load or the duration");
}

void read_matrix(const Draft& draft, const FlowFile& file) {
  std::vector<workloads::DependentFlow> flows = parse_htsim_flows(file);
  Workload& workload = draft.workload;
  if (std::ranges::all_of(flows, [](const auto& each) { return each.conditions.empty(); })) {
    for (const workloads::DependentFlow& each : flows) workload.flows.push_back(each.flow);
    return;
  }
  draft.count(static_cast<double>(flows.size()), 0);
  for (workloads::DependentFlow& each : flows) {
    workload.ranks.insert(workload.ranks.end(), {each.flow.source, each.flow.destination});
    each.flow.start_ns -= file.shape.start_ns;  // the builder adds it
  }
  draft.count_time(static_cast<double>(
      std::ranges::max(flows, {}, [](const auto& each) { return each.flow.start_ns; }).flow.start_ns));
  workload.script = [flows = std::move(flows)](workloads::Builder& builder) {
    add_dependent(builder, flows);
  };
}

void read_flow_file(const Draft& draft, const Field& name) {
  Reader& reader = draft.reader;
  const auto [text, path] = reader.open(name);
  const FlowFormat format = format_of(text, path);
  const FlowFile file{text,
                      path,
                      reader.scenario.cluster.ranks(),
                      draft.shape(),
                      reader.scenario.notes,
                      reader.scenario.cluster.host.gpus};
  reader.note_unused(draft.field, {"size"}, "the flow file gives each flow's own");
  if (format == FlowFormat::kHtsim) return read_matrix(draft, file);
  draft.workload.flows = format == FlowFormat::kCsv
                             ? parse_csv_flows(file)
                             : parse_hpcc_flows(text, path, reader.file_hosts, file.notes);
  for (Flow& flow : draft.workload.flows)
    flow.start_ns += format == FlowFormat::kHpcc ? file.shape.start_ns : 0;
}

void read_list(const Draft& draft, const Field& list) {
  const Flow shape = draft.field.has("size") ? sized_shape(draft) : draft.shape();
  for (const Field& item : list.items()) {
    Flow& flow = draft.workload.flows.emplace_back(shape);
    flow.source = draft.reader.rank(
        item.with_keys({"src", "dst", "size", "start", "class", "src_port"}).required("src", "1"));
    flow.destination = draft.reader.rank(item.required("dst", "0"));
    if (item.has("size") || !draft.field.has("size"))
      flow.bytes = item.required("size", "2MB").as(parse_flow_size);
    flow.start_ns += item.get("start", "0ns").time_ns();
    flow.priority = item.get("class", std::to_string(shape.priority)).integer<std::uint8_t>(0, 7);
    if (item.has("src_port")) {
      flow.source_port = item.get("src_port", {}).integer<std::uint16_t>(0xc000, UINT16_MAX);
      if (draft.workload.run_on != RunOn::kModel)
        item.get("src_port", {})
            .fail("the library chooses the ports of real ranks. Remove this, or use `run_on: model`");
    }
    if (flow.source == flow.destination)
      item.fail(fmt::format("src and dst are both {}. A flow joins two ranks", flow.source));
  }
}

void read_flows(const Draft& draft) {
  const Field& field = draft.field;
  if (field.has("file")) {
    if (field.has("flows")) field.fail("it has both 'flows' and 'file'. Remove one");
    read_flow_file(draft, field.get("file", {}));
  } else if (const Field list = field.required("flows", "[{src: 1, dst: 0, size: 2MB}]"); list.has("file")) {
    read_flow_file(draft, list.with_keys({"file"}).get("file", {}));
  } else {
    read_list(draft, list);
  }
  draft.count(static_cast<double>(draft.workload.flows.size()), 0);
}

}  // namespace

std::vector<PatternKind> flow_patterns() {
  return {{"flows", {"flows", "file", "size"}, read_flows},
          {"incast", {"ranks", "size", "to"}, read_incast},
          {"permutation", {"ranks", "size"}, read_permutation},
          {"all_to_all", {"ranks", "size", "groups", "placement"}, read_all_to_all},
          {"poisson", {"ranks", "size", "sizes", "size_unit", "load", "duration"}, read_poisson}};
}

}  // namespace verbatim::study
