// Reads the patterns that model the traffic of large language models: `dispatch`, `combine` and
// `expert_parallel` for a mixture of experts, `kv_cache` for disaggregated inference, and `training_step`.
//
// The second argument of `get` is the key's default. That of `require` and `read_nonzero_size` is not: the
// key must be present, and the argument is only an example for the error message.
//
// The add_to_*_total calls add up the flows, the messages, and the simulated time spent computing or waiting,
// over the whole scenario. A workload that takes a total past its limit in limits.hpp is refused before
// its flows use any memory.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "study/input/limits.hpp"
#include "study/input/patterns/collective_patterns.hpp"
#include "workloads/experts.hpp"
#include "workloads/language_models.hpp"

namespace verbatim::study {
namespace {

constexpr std::uint32_t kMaxModelLayers = 1 << 16;

// `spec` says which of the two phases run: dispatch, which sends tokens to their experts, and combine, which
// returns the results. This function reads the rest of `spec`. The defaults for `tokens`, `top_k` and
// `hidden` are those of DeepEP's published benchmark (see docs/validation.md).
void read_experts(const PatternReader& reader, workloads::ExpertsSpec spec) {
  constexpr std::size_t kUsualExperts = 256;
  constexpr std::uint32_t kMaxTokens = 1 << 20;
  constexpr std::uint32_t kMaxExperts = 1 << 20;
  constexpr std::uint32_t kMaxTopK = 64;
  constexpr std::uint32_t kMaxHidden = 1 << 24;
  constexpr double kMaxSkew = 4;
  const Field& field = reader.field;
  const RankGroups groups = reader.read_groups();
  const std::size_t group_size = groups[0].size();
  const bool has_both_phases = spec.has_dispatch && spec.has_combine;
  // The default is rounded up, so that every rank has the same number of experts.
  const std::size_t default_experts = (kUsualExperts + group_size - 1) / group_size * group_size;

  spec.repeat = reader.read_repeat();
  spec.seed = reader.seed();
  spec.tokens = field.get("tokens", "128").as_integer(1, kMaxTokens);
  spec.experts = field.get("experts", std::to_string(default_experts)).as_integer(1, kMaxExperts);
  spec.top_k = field.get("top_k", "8").as_integer(1, std::min(spec.experts, kMaxTopK));
  spec.hidden = field.get("hidden", "7168").as_integer(1, kMaxHidden);
  spec.skew = field.get("skew", "0").as_number(0, kMaxSkew);
  if (spec.has_dispatch) spec.uses_fp8 = field.get("dtype", "fp8").as_choice({"fp8", "bf16"}) == "fp8";
  if (has_both_phases) spec.compute_ns = field.get("compute", "0ns").as_nanoseconds();

  // In each phase a rank sends one message for each token and expert, and one signal to each peer.
  const auto ranks = static_cast<double>(groups.size() * group_size);
  const auto peers = static_cast<double>(group_size - 1);
  const double messages_per_phase = ranks * (peers + static_cast<double>(spec.tokens) * spec.top_k);
  reader.add_to_flow_total(ranks * peers);
  reader.add_to_message_total(messages_per_phase * spec.repeat * (has_both_phases ? 2 : 1));
  reader.add_to_wait_total(spec.repeat * static_cast<double>(spec.compute_ns));

  reader.workload.script = [groups, spec](workloads::Builder& builder) {
    workloads::ExpertsSpec group_spec = spec;
    for (const std::vector<std::uint32_t>& group : groups) {
      add_experts(builder, group, group_spec);
      ++group_spec.seed;  // Each group routes its tokens differently.
    }
  };
}

void read_dispatch(const PatternReader& reader) {
  read_experts(reader, {.has_dispatch = true, .has_combine = false});
}

void read_combine(const PatternReader& reader) {
  read_experts(reader, {.has_dispatch = false, .has_combine = true});
}

void read_expert_parallel(const PatternReader& reader) {
  read_experts(reader, {.has_dispatch = true, .has_combine = true});
}

void read_kv_cache(const PatternReader& reader) {
  constexpr std::uint32_t kMaxTokens = 1 << 23;
  const auto& [context, field, workload] = reader;
  workloads::KvCacheSpec spec{.prefill_ranks = context.read_rank_list(field.require("prefill", "0..3")),
                              .decode_ranks = context.read_rank_list(field.require("decode", "4..7")),
                              .seed = reader.seed()};
  std::set<std::uint32_t> ranks(spec.prefill_ranks.begin(), spec.prefill_ranks.end());
  for (const std::uint32_t rank : spec.decode_ranks) {
    if (ranks.contains(rank))
      field.get("decode").fail(fmt::format("rank {} is a prefill rank too. Remove it from one list", rank));
    ranks.insert(rank);
  }
  workload.ranks.assign(ranks.begin(), ranks.end());

  spec.requests = field.get("requests", std::to_string(spec.prefill_ranks.size())).as_integer(1, kMaxFlows);
  spec.layers = field.get("layers", "1").as_integer(1, kMaxModelLayers);
  const std::uint64_t tokens = field.require("tokens", "4096").as_integer(1, kMaxTokens);
  spec.layer_bytes = tokens * reader.read_nonzero_size("token_size", "4KiB");
  if (spec.layer_bytes > kMaxFlowBytes / spec.layers)
    field.fail("a request's cache is at most 1TiB. Use fewer tokens");
  spec.compute_ns = field.get("compute", "0ns").as_nanoseconds();
  spec.interval_ns = field.get("interval", "0ns").as_nanoseconds();

  // Each request is one flow, with one message for each layer.
  const double requests = spec.requests;
  reader.add_to_flow_total(requests);
  reader.add_to_message_total(requests * spec.layers);
  reader.add_to_wait_total(requests * static_cast<double>(spec.interval_ns + spec.layers * spec.compute_ns));
  workload.script = [spec](workloads::Builder& builder) { add_kv_cache(builder, spec); };
}

// Reads the sizes of the step's two kinds of all-reduce. The ranks form `replicas` copies of the model, each
// of `tensor_parallel` ranks. Gradients are reduced across the replicas, and activations within each replica.
void read_training_all_reduces(const PatternReader& reader, std::size_t replicas,
                               workloads::TrainingStepSpec& spec) {
  // Each layer reduces its activations twice in the forward pass and twice in the backward pass.
  constexpr int kActivationReductionsPerLayer = 4;
  const double layer_runs = static_cast<double>(spec.layers) * spec.repeat;
  if (replicas > 1) {
    spec.gradient_bytes = reader.read_nonzero_size("gradients", "16MiB");
    add_collectives_to_totals(reader, {.collective = workloads::Collective::kAllReduce,
                                       .options = spec.options,
                                       .group_count = spec.tensor_parallel,
                                       .group_size = replicas,
                                       .bytes = spec.gradient_bytes,
                                       .repeat = layer_runs});
  }
  if (spec.tensor_parallel > 1) {
    spec.activation_bytes = reader.read_nonzero_size("activations", "4MiB");
    add_collectives_to_totals(reader, {.collective = workloads::Collective::kAllReduce,
                                       .options = spec.options,
                                       .group_count = replicas,
                                       .group_size = spec.tensor_parallel,
                                       .bytes = spec.activation_bytes,
                                       .repeat = kActivationReductionsPerLayer * layer_runs});
  } else {
    reader.context.note_unused(reader.field, {"activations"}, "tensor_parallel is 1");
  }
}

void read_training_step(const PatternReader& reader) {
  const Field& field = reader.field;
  const std::vector<std::uint32_t> ranks = reader.read_ranks();
  workloads::TrainingStepSpec spec{.repeat = reader.read_repeat(),
                                   .options = read_collective_options(reader, {"ring", "tree"})};
  spec.layers = field.require("layers", "8").as_integer(1, kMaxModelLayers);
  const Time forward = field.require("forward", "100us").as_time();
  spec.forward_ns = to_nanoseconds(forward);
  spec.backward_ns = field.get("backward", format_exact(2 * forward)).as_nanoseconds();
  spec.optimizer_ns = field.get("optimizer", "0ns").as_nanoseconds();
  const Field tensor_parallel = field.get("tensor_parallel", "1");
  spec.tensor_parallel = tensor_parallel.as_integer(1, ranks.size());
  if (ranks.size() % spec.tensor_parallel != 0) {
    tensor_parallel.fail(fmt::format("{} does not divide the {} ranks. Use a number that does",
                                     spec.tensor_parallel, ranks.size()));
  }
  read_training_all_reduces(reader, /*replicas=*/ranks.size() / spec.tensor_parallel, spec);

  const auto layer_ns = static_cast<double>(spec.forward_ns + spec.backward_ns);
  const double step_ns = spec.layers * layer_ns + static_cast<double>(spec.optimizer_ns);
  reader.add_to_wait_total(spec.repeat * step_ns);
  reader.workload.script = [ranks, spec](workloads::Builder& builder) {
    add_training_step(builder, ranks, spec);
  };
}

}  // namespace

std::vector<PatternKind> language_model_patterns() {
  const Words expert_keys{"ranks",   "groups", "placement", "repeat", "tokens",
                          "experts", "top_k",  "hidden",    "skew"};
  return {
      {.name = "dispatch", .keys = concat_keys(expert_keys, {"dtype"}), .read = read_dispatch},
      {.name = "combine", .keys = expert_keys, .read = read_combine},
      {.name = "expert_parallel",
       .keys = concat_keys(expert_keys, {"dtype", "compute"}),
       .read = read_expert_parallel},
      {.name = "kv_cache",
       .keys = {"prefill", "decode", "requests", "layers", "tokens", "token_size", "compute", "interval"},
       .read = read_kv_cache},
      {.name = "training_step",
       .keys = {"ranks", "repeat", "layers", "forward", "backward", "optimizer", "gradients",
                "tensor_parallel", "activations", "algorithm", "channels", "slice"},
       .read = read_training_step,
       .prefers_nvlink = true},
  };
}

}  // namespace verbatim::study
