// The workloads whose messages depend on each other.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "study/input/formats/flow_files.hpp"
#include "study/input/formats/recording_file.hpp"
#include "study/input/scenario/limits.hpp"
#include "study/input/scenario/patterns.hpp"
#include "workloads/experts.hpp"
#include "workloads/language_models.hpp"

namespace verbatim::study {
namespace {

using workloads::Algorithm;
using workloads::Builder;
using workloads::Collective;
using workloads::CollectiveOptions;
using Groups = std::vector<std::vector<std::uint32_t>>;

constexpr std::uint32_t kMostSwitchGroups = 256;
constexpr std::uint32_t kWidestWindow = 8192;
constexpr std::uint32_t kMostLayers = 1 << 16;

std::uint64_t read_size(const Field& field, std::string_view key, std::string_view example) {
  const Field size = field.required(key, example);
  if (size.as(parse_flow_size) == 0) size.fail("there is nothing to send. Give one byte or more");
  return size.size();
}

// The groups share the switches' slots, also with those of other workloads.
void read_switch_options(const Draft& draft, const Groups& groups, CollectiveOptions& options) {
  const Field algorithm = draft.field.get("algorithm", {});
  const machine::ClusterSpec& cluster = draft.reader.scenario.cluster;
  const std::uint32_t slots = cluster.switches.reduction_slots.value_or(0);
  if (cluster.topology.tiers.empty())
    algorithm.fail("the topology has no switch. Use one that has, or ring or tree");
  if (slots == 0)
    algorithm.fail(
        "these switches do not reduce. Set fabric.reduction to true on any kind but voq, or use ring or "
        "tree");
  draft.reader.switch_groups += groups.size();
  if (draft.reader.switch_groups > std::min(kMostSwitchGroups, slots))
    algorithm.fail(fmt::format("the switches serve {} groups. Use fewer, or ring or tree",
                               std::min(kMostSwitchGroups, slots)));
  options.datagram = cluster.nic.mtu;
  for (const auto& [host, mtu] : cluster.mtu_overrides) options.datagram = std::min(options.datagram, mtu);
  const auto usual = std::min<std::size_t>(slots / groups.size(), kWidestWindow);
  options.window = draft.field.get("window", std::to_string(usual)).integer<std::uint16_t>(1, kWidestWindow);
  for (const std::vector<std::uint32_t>& group : groups) {
    std::set<std::uint32_t> nics;
    for (const std::uint32_t rank : group) {
      if (!nics.insert(cluster.host.nic_of_rank(rank)).second)
        algorithm.fail(fmt::format(
            "rank {} shares its NIC with another of its group. Give each GPU a NIC, or use ring or tree",
            rank));
    }
  }
}

CollectiveOptions read_options(const Draft& draft, const Words& algorithms) {
  CollectiveOptions options;
  if (!algorithms.empty())
    options.algorithm = draft.field.get("algorithm", "ring").one_of<Algorithm>(algorithms);
  if (options.algorithm == Algorithm::kSwitch) {
    draft.reader.note_unused(draft.field, {"channels", "slice"}, "the switches reduce");
    return options;
  }
  if (const Field channels = draft.field.get("channels", "auto"); !same_word(channels.text(), "auto"))
    options.channels = channels.integer(1, 32);
  if (!same_word(draft.field.get("slice", "auto").text(), "auto"))
    options.slice = read_size(draft.field, "slice", "128KiB");
  return options;
}

// So many collectives in each of so many groups.
void count_collectives(const Draft& draft, Collective collective, CollectiveOptions options,
                       std::size_t groups, std::size_t size, std::uint64_t bytes, double times) {
  if (options.channels == 0) options.channels = draft.workload.setting.nvlink_ranks;
  // Each costs a few steps in every lane, however small it is.
  const auto lanes =
      static_cast<double>(size * options.channels * (options.algorithm == Algorithm::kTree ? 4 : 1));
  draft.count(static_cast<double>(groups) * lanes,
              static_cast<double>(groups) * times *
                  (lanes + static_cast<double>(estimate_messages(collective, options, size, bytes))));
}

template <Collective Kind, void (workloads::Communicator::*Run)(std::uint64_t)>
void read_collective(const Draft& draft) {
  const Groups groups = draft.groups();
  const std::uint64_t bytes = read_size(draft.field, "size", "16MiB");
  const std::uint32_t repeat = draft.repeat();
  CollectiveOptions options =
      read_options(draft, Kind == Collective::kAllReduce ? Words{"ring", "tree", "switch"} : Words{});
  if (options.algorithm == Algorithm::kSwitch) {
    if (bytes % 4 != 0)
      draft.field.get("size", {}).fail("switches add 32-bit integers. Use a multiple of 4 bytes");
    read_switch_options(draft, groups, options);
  } else if (Kind == Collective::kAllReduce) {
    draft.reader.note_unused(draft.field, {"window"}, "the switches do not reduce");
  }
  count_collectives(draft, Kind, options, groups.size(), groups[0].size(), bytes, repeat);
  draft.workload.bandwidth = {static_cast<double>(bytes), bus_factor(Kind, groups[0].size())};
  draft.workload.script = [=](Builder& builder) {
    for (const std::vector<std::uint32_t>& group : groups) {
      std::vector<workloads::Stream> members;
      members.reserve(group.size());
      for (const std::uint32_t rank : group) members.push_back(builder.main_stream(rank));
      workloads::Communicator communicator(builder, members, options);
      for (std::uint32_t turn = 0; turn < repeat; ++turn) (communicator.*Run)(bytes);
    }
  };
}

template <bool Dispatch, bool Combine>
void read_experts(const Draft& draft) {
  const Field& field = draft.field;
  const Groups groups = draft.groups();
  const std::size_t size = groups[0].size();
  workloads::Experts spec{
      .dispatch = Dispatch, .combine = Combine, .repeat = draft.repeat(), .seed = draft.seed()};
  spec.tokens = field.get("tokens", "128").integer(1, 1 << 20);
  spec.experts = field.get("experts", std::to_string((255 / size + 1) * size)).integer(1, 1 << 20);
  spec.top_k = field.get("top_k", "8").integer(1, std::min(spec.experts, 64U));
  spec.hidden = field.get("hidden", "7168").integer(1, 1 << 24);
  spec.skew = field.get("skew", "0").number(0, 4);
  if (Dispatch) spec.fp8 = field.get("dtype", "fp8").choice({"fp8", "bf16"}) == "fp8";
  if (Dispatch && Combine) spec.compute_ns = field.get("compute", "0ns").time_ns();
  const auto ranks = static_cast<double>(groups.size() * size);
  const auto peers = static_cast<double>(size - 1);
  draft.count(ranks * peers,
              ranks * (peers + 1.0 * spec.tokens * spec.top_k) * spec.repeat * (Dispatch && Combine ? 2 : 1));
  draft.count_time(1.0 * spec.repeat * static_cast<double>(spec.compute_ns));
  draft.workload.script = [groups, spec](Builder& builder) {
    for (workloads::Experts own = spec; const std::vector<std::uint32_t>& group : groups) {
      add_experts(builder, group, own);
      ++own.seed;
    }
  };
}

void read_kv_cache(const Draft& draft) {
  const Field& field = draft.field;
  workloads::KvCache spec{.prefill = draft.reader.ranks(field.required("prefill", "0..3")),
                          .decode = draft.reader.ranks(field.required("decode", "4..7")),
                          .seed = draft.seed()};
  std::set<std::uint32_t> ranks(spec.prefill.begin(), spec.prefill.end());
  for (const std::uint32_t rank : spec.decode) {
    if (!ranks.insert(rank).second)
      field.get("decode", {})
          .fail(fmt::format("rank {} is a prefill rank too. Remove it from one list", rank));
  }
  draft.workload.ranks.assign(ranks.begin(), ranks.end());
  spec.requests = field.get("requests", std::to_string(spec.prefill.size())).integer(1, kMostFlows);
  spec.layers = field.get("layers", "1").integer(1, kMostLayers);
  const std::uint64_t tokens = field.required("tokens", "4096").integer(1, 1 << 23);
  spec.layer_bytes = tokens * read_size(field, "token_size", "4KiB");
  if (spec.layer_bytes > kLargestFlow / spec.layers)
    field.fail("a request's cache is at most 1TiB. Use fewer tokens");
  spec.compute_ns = field.get("compute", "0ns").time_ns();
  spec.interval_ns = field.get("interval", "0ns").time_ns();
  draft.count(spec.requests, 1.0 * spec.requests * spec.layers);
  draft.count_time(1.0 * spec.requests *
                   static_cast<double>(spec.interval_ns + spec.layers * spec.compute_ns));
  draft.workload.script = [spec](Builder& builder) { add_kv_cache(builder, spec); };
}

void read_training_step(const Draft& draft) {
  const Field& field = draft.field;
  const std::vector<std::uint32_t> ranks = draft.ranks();
  workloads::TrainingStep spec{.repeat = draft.repeat(), .options = read_options(draft, {"ring", "tree"})};
  spec.layers = field.required("layers", "8").integer(1, kMostLayers);
  const Time forward = field.required("forward", "100us").time();
  spec.forward_ns = to_nanoseconds(forward);
  spec.backward_ns = field.get("backward", exact(2 * forward)).time_ns();
  spec.optimizer_ns = field.get("optimizer", "0ns").time_ns();
  const Field tensor = field.get("tensor_parallel", "1");
  spec.tensor_parallel = tensor.integer(1, ranks.size());
  if (ranks.size() % spec.tensor_parallel != 0)
    tensor.fail(fmt::format("it does not divide the {} ranks. Use a number that does", ranks.size()));
  const std::size_t replicas = ranks.size() / spec.tensor_parallel;
  const double times = 1.0 * spec.layers * spec.repeat;
  if (replicas > 1) {
    spec.gradient_bytes = read_size(field, "gradients", "16MiB");
    count_collectives(draft, Collective::kAllReduce, spec.options, spec.tensor_parallel, replicas,
                      spec.gradient_bytes, times);
  }
  if (spec.tensor_parallel > 1) {
    spec.activation_bytes = read_size(field, "activations", "4MiB");
    count_collectives(draft, Collective::kAllReduce, spec.options, replicas, spec.tensor_parallel,
                      spec.activation_bytes, 4 * times);
  } else {
    draft.reader.note_unused(field, {"activations"}, "tensor_parallel is 1");
  }
  draft.count_time(times * static_cast<double>(spec.forward_ns + spec.backward_ns) +
                   1.0 * spec.repeat * static_cast<double>(spec.optimizer_ns));
  draft.workload.script = [ranks, spec](Builder& builder) { add_training_step(builder, ranks, spec); };
}

void read_compute(const Draft& draft) {
  const std::uint64_t time_ns = draft.field.required("time", "1ms").time_ns();
  draft.count_time(static_cast<double>(time_ns));
  draft.workload.script = [ranks = draft.ranks(1), time_ns](Builder& builder) {
    for (const std::uint32_t rank : ranks) builder.compute(builder.main_stream(rank), time_ns);
  };
}

void read_replay(const Draft& draft) {
  const Field& field = draft.field;
  if (draft.workload.run_on != RunOn::kModel)
    field.get("run_on", {}).fail("a recording has no payload. Use `model`");
  const Reader::File file = draft.reader.open(field.required("file", "traffic.txt"));
  auto recording = std::make_shared<const workloads::Recording>(parse_recording(file.text, file.name));
  std::vector<std::uint32_t> ranks = draft.ranks(1);
  const std::size_t copies = field.get("copies", "1").integer(1, kMostHosts);
  if (copies * recording->ranks > ranks.size()) {
    field.fail(
        fmt::format("{} copies of a recording of {} ranks need {}, and there are {}. Use fewer copies, or a "
                    "larger topology",
                    copies, recording->ranks, copies * recording->ranks, ranks.size()));
  }
  ranks.resize(copies * recording->ranks);
  draft.workload.ranks = ranks;
  draft.count(static_cast<double>(copies * recording->connections.size()),
              static_cast<double>(copies * recording->messages.size()));
  std::vector<double> gaps_ns(recording->ranks);
  for (const auto& message : recording->messages)
    gaps_ns[recording->connections[message.connection].source] += static_cast<double>(message.gap_ns);
  draft.count_time(std::ranges::max(gaps_ns));
  draft.workload.script = [recording, groups = split(ranks, copies, draft.placement())](Builder& builder) {
    for (const std::vector<std::uint32_t>& group : groups) add_replay(builder, *recording, group);
  };
}

Words with(Words keys, const Words& more) {
  keys.insert(keys.end(), more.begin(), more.end());
  return keys;
}

}  // namespace

std::vector<PatternKind> job_patterns() {
  using enum Collective;
  using workloads::Communicator;
  const Words collective{"ranks", "groups", "placement", "size", "repeat", "channels", "slice"};
  const Words experts{"ranks",   "groups", "placement", "repeat", "tokens",
                      "experts", "top_k",  "hidden",    "skew"};
  return {
      {"all_reduce", with(collective, {"algorithm", "window"}),
       read_collective<kAllReduce, &Communicator::all_reduce>, true},
      {"all_gather", collective, read_collective<kAllGather, &Communicator::all_gather>, true},
      {"reduce_scatter", collective, read_collective<kReduceScatter, &Communicator::reduce_scatter>, true},
      {"broadcast", collective, read_collective<kBroadcast, &Communicator::broadcast>, true},
      {"dispatch", with(experts, {"dtype"}), read_experts<true, false>},
      {"combine", experts, read_experts<false, true>},
      {"expert_parallel", with(experts, {"dtype", "compute"}), read_experts<true, true>},
      {"kv_cache",
       {"prefill", "decode", "requests", "layers", "tokens", "token_size", "compute", "interval"},
       read_kv_cache},
      {"training_step",
       {"ranks", "repeat", "layers", "forward", "backward", "optimizer", "gradients", "tensor_parallel",
        "activations", "algorithm", "channels", "slice"},
       read_training_step,
       true},
      {"compute", {"ranks", "time"}, read_compute},
      {"replay", {"ranks", "file", "copies", "placement"}, read_replay}};
}

}  // namespace verbatim::study
