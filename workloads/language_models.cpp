#include "workloads/language_models.hpp"

#include "workloads/patterns.hpp"
#include "workloads/random_draws.hpp"

namespace verbatim::workloads {

void add_kv_cache(Builder& builder, const KvCacheSpec& spec) {
  RandomDraws draws(spec.seed);
  double request_time_ns = 0;
  for (std::uint32_t request = 0; request < spec.requests; ++request) {
    const Stream prefill = builder.main_stream(spec.prefill_ranks[request % spec.prefill_ranks.size()]);
    const Stream decode =
        builder.main_stream(spec.decode_ranks[draws.integer_below(spec.decode_ranks.size())]);
    const Builder::FlowId flow = builder.connect(prefill.rank, decode.rank);
    builder.delay_until(prefill, static_cast<std::uint64_t>(request_time_ns));
    for (std::uint32_t layer = 0; layer < spec.layers; ++layer) {
      const bool is_last_layer = layer + 1 == spec.layers;
      builder.compute(prefill, spec.compute_ns);
      builder.put_and_check(prefill, flow, spec.layer_bytes,
                            is_last_layer ? Signal::kAfterPut : Signal::kNone);
    }
    builder.wait_for_next_signal(decode, flow);
    request_time_ns += draws.exponential(static_cast<double>(spec.interval_ns));
  }
}

void add_training_step(Builder& builder, std::span<const std::uint32_t> ranks, const TrainingStepSpec& spec) {
  std::vector<Stream> compute_streams;
  std::vector<Stream> gradient_streams;
  for (const std::uint32_t rank : ranks) {
    compute_streams.push_back(builder.main_stream(rank));
    gradient_streams.push_back(builder.add_stream(rank));
  }
  const auto make_groups = [&](const std::vector<Stream>& streams, std::size_t count, Placement placement) {
    std::vector<Communicator> groups;
    for (const std::vector<Stream>& members : split_into_groups(streams, count, placement)) {
      if (members.size() > 1) groups.emplace_back(builder, members, spec.options);
    }
    return groups;
  };
  std::vector<Communicator> tensor_groups =
      make_groups(compute_streams, ranks.size() / spec.tensor_parallel, Placement::kPacked);
  std::vector<Communicator> data_groups =
      make_groups(gradient_streams, spec.tensor_parallel, Placement::kStrided);

  // A layer has two halves, attention and the feed-forward network, and an all-reduce follows each.
  const auto add_layer = [&](std::uint64_t layer_ns) {
    for (const std::uint64_t half_ns : {layer_ns / 2, layer_ns - layer_ns / 2}) {
      for (const Stream stream : compute_streams) builder.compute(stream, half_ns);
      for (Communicator& group : tensor_groups) group.all_reduce(spec.activation_bytes);
    }
  };
  for (std::uint32_t step = 0; step < spec.repeat; ++step) {
    for (std::uint32_t layer = 0; layer < spec.layers; ++layer) add_layer(spec.forward_ns);
    for (std::uint32_t layer = 0; layer < spec.layers; ++layer) {
      add_layer(spec.backward_ns);
      for (std::size_t i = 0; i < ranks.size(); ++i)
        builder.wait_for_stream(gradient_streams[i], compute_streams[i]);
      for (Communicator& group : data_groups) group.all_reduce(spec.gradient_bytes);
    }
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      builder.wait_for_stream(compute_streams[i], gradient_streams[i]);
      builder.compute(compute_streams[i], spec.optimizer_ns);
    }
  }
}

}  // namespace verbatim::workloads
