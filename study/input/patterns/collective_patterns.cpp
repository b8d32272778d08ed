// Reads the collectives: `all_reduce`, `all_gather`, `reduce_scatter` and `broadcast`.
//
// The last argument of `read_nonzero_size` is not a default, but an example for the error message.
#include "study/input/patterns/collective_patterns.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace verbatim::study {
namespace {

using workloads::Algorithm;
using workloads::Collective;
using workloads::CollectiveOptions;
using workloads::Communicator;

// A switch identifies the members of a reduction by their NICs. A mistake is reported at `algorithm`.
void check_one_rank_per_nic(const Field& algorithm, const RankGroups& groups, const machine::HostSpec& host) {
  for (const std::vector<std::uint32_t>& group : groups) {
    std::set<std::uint32_t> nics;
    for (const std::uint32_t rank : group) {
      const bool is_new_nic = nics.insert(host.nic_of_rank(rank)).second;
      if (is_new_nic) continue;
      algorithm.fail(fmt::format(
          "rank {} shares its NIC with another of its group. Give each GPU a NIC, or use ring or tree",
          rank));
    }
  }
}

// For `algorithm: switch`, where the switches add up the data, as SHARP does. A switch needs one reduction
// slot for each datagram that it is summing. All groups of all workloads share those slots.
void read_switch_reduction(const PatternReader& reader, const RankGroups& groups, std::uint64_t bytes,
                           CollectiveOptions& options) {
  constexpr std::uint32_t kMaxGroups = 256;   // A flow stores its group's number in one byte.
  constexpr std::uint32_t kMaxWindow = 8192;  // The window is how many datagrams a rank may have in flight.
  const auto& [context, field, workload] = reader;
  const machine::ClusterSpec& cluster = context.scenario.cluster;
  const Field algorithm = field.get("algorithm");
  if (bytes % sizeof(std::uint32_t) != 0)
    field.get("size").fail("switches add 32-bit integers. Use a multiple of 4 bytes");
  if (cluster.topology.tiers.empty())
    algorithm.fail("the topology has no switch. Use a topology that has one, or use ring or tree");
  const std::uint32_t slots = cluster.switches.reduction_slots.value_or(0);
  if (slots == 0) {
    algorithm.fail(
        "these switches do not reduce. Set fabric.reduction to true on any kind but voq, or use ring or "
        "tree");
  }
  const std::uint32_t max_groups = std::min(kMaxGroups, slots);
  context.totals.reduction_groups += groups.size();
  if (context.totals.reduction_groups > max_groups)
    algorithm.fail(
        fmt::format("the switches serve {} groups at most. Use fewer, or use ring or tree", max_groups));

  // A datagram must fit the smallest MTU in the cluster.
  options.datagram_bytes = cluster.nic.mtu;
  for (const auto& [host, mtu] : cluster.mtu_overrides)
    options.datagram_bytes = std::min(options.datagram_bytes, mtu);
  const auto default_window = std::min<std::size_t>(slots / groups.size(), kMaxWindow);
  options.window =
      field.get("window", std::to_string(default_window)).as_integer<std::uint16_t>(1, kMaxWindow);
  check_one_rank_per_nic(algorithm, groups, cluster.host);
}

// `add_collective` is the method of Communicator that adds one collective of this kind.
void read_collective(const PatternReader& reader, Collective collective,
                     void (Communicator::*add_collective)(std::uint64_t bytes)) {
  const RankGroups groups = reader.read_groups();
  const std::size_t group_size = groups[0].size();
  const std::uint64_t bytes = reader.read_nonzero_size("size", "16MiB");
  const std::uint32_t repeat = reader.read_repeat();
  const bool is_all_reduce = collective == Collective::kAllReduce;
  CollectiveOptions options =
      read_collective_options(reader, is_all_reduce ? Words{"ring", "tree", "switch"} : Words{});
  if (options.algorithm == Algorithm::kSwitch) {
    read_switch_reduction(reader, groups, bytes, options);
  } else if (is_all_reduce) {
    reader.context.note_unused(reader.field, {"window"}, "the switches do not reduce");
  }
  add_collectives_to_totals(reader, {.collective = collective,
                                     .options = options,
                                     .group_count = groups.size(),
                                     .group_size = group_size,
                                     .bytes = bytes,
                                     .repeat = static_cast<double>(repeat)});

  reader.workload.collective_size = {.bytes = static_cast<double>(bytes),
                                     .bus_factor = bus_factor(collective, group_size)};
  reader.workload.script = [groups, options, repeat, bytes, add_collective](workloads::Builder& builder) {
    for (const std::vector<std::uint32_t>& group : groups) {
      std::vector<workloads::Stream> members;
      members.reserve(group.size());
      for (const std::uint32_t rank : group) members.push_back(builder.main_stream(rank));
      Communicator communicator(builder, members, options);
      for (std::uint32_t i = 0; i < repeat; ++i) (communicator.*add_collective)(bytes);
    }
  };
}

void read_all_reduce(const PatternReader& reader) {
  read_collective(reader, Collective::kAllReduce, &Communicator::all_reduce);
}

void read_all_gather(const PatternReader& reader) {
  read_collective(reader, Collective::kAllGather, &Communicator::all_gather);
}

void read_reduce_scatter(const PatternReader& reader) {
  read_collective(reader, Collective::kReduceScatter, &Communicator::reduce_scatter);
}

void read_broadcast(const PatternReader& reader) {
  read_collective(reader, Collective::kBroadcast, &Communicator::broadcast);
}

}  // namespace

CollectiveOptions read_collective_options(const PatternReader& reader, const Words& algorithms) {
  constexpr std::uint32_t kMaxChannels = 32;
  const Field& field = reader.field;
  CollectiveOptions options;
  if (!algorithms.empty()) options.algorithm = field.get("algorithm", "ring").as_enum<Algorithm>(algorithms);
  if (options.algorithm == Algorithm::kSwitch) {
    reader.context.note_unused(field, {"channels", "slice"}, "the switches reduce");
    return options;
  }
  // `auto` leaves an option at 0, which lets the communicator choose.
  const Field channels = field.get("channels", "auto");
  if (!equals_ignoring_case(channels.text(), "auto")) options.channels = channels.as_integer(1, kMaxChannels);
  const Field slice = field.get("slice", "auto");
  if (!equals_ignoring_case(slice.text(), "auto"))
    options.slice_bytes = reader.read_nonzero_size("slice", "128KiB");
  return options;
}

void add_collectives_to_totals(const PatternReader& reader, const CollectiveBatch& batch) {
  // A channel is one ring, or two trees that each carry data both up and down.
  constexpr std::size_t kTreeFlowsPerChannel = 4;
  CollectiveOptions options = batch.options;
  // 0 stands for `auto`, which is one channel for each GPU that NVLink joins.
  if (options.channels == 0) options.channels = reader.workload.setting.nvlink_domain_size;
  const std::size_t flows_per_channel = options.algorithm == Algorithm::kTree ? kTreeFlowsPerChannel : 1;
  const auto flows_per_group = static_cast<double>(batch.group_size * options.channels * flows_per_channel);
  // However small a collective is, it adds a few steps for every flow, so each flow counts as a message too.
  const double messages_per_collective =
      flows_per_group +
      static_cast<double>(estimate_messages(batch.collective, options, batch.group_size, batch.bytes));
  const auto group_count = static_cast<double>(batch.group_count);
  reader.add_to_flow_total(group_count * flows_per_group);
  reader.add_to_message_total(group_count * batch.repeat * messages_per_collective);
}

std::vector<PatternKind> collective_patterns() {
  const Words keys{"ranks", "groups", "placement", "size", "repeat", "channels", "slice"};
  const Words all_reduce_keys = concat_keys(keys, {"algorithm", "window"});
  return {
      {.name = "all_reduce", .keys = all_reduce_keys, .read = read_all_reduce, .prefers_nvlink = true},
      {.name = "all_gather", .keys = keys, .read = read_all_gather, .prefers_nvlink = true},
      {.name = "reduce_scatter", .keys = keys, .read = read_reduce_scatter, .prefers_nvlink = true},
      {.name = "broadcast", .keys = keys, .read = read_broadcast, .prefers_nvlink = true},
  };
}

}  // namespace verbatim::study
