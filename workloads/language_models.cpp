#include "workloads/language_models.hpp"

#include "workloads/draws.hpp"
#include "workloads/patterns.hpp"

namespace verbatim::workloads {

void add_kv_cache(Builder& builder, const KvCache& spec) {
  Draws draws(spec.seed);
  double arrival_ns = 0;
  for (std::uint32_t request = 0; request < spec.requests; ++request) {
    const Stream from = builder.main_stream(spec.prefill[request % spec.prefill.size()]);
    const Stream to = builder.main_stream(spec.decode[draws.below(spec.decode.size())]);
    const Builder::FlowId flow = builder.connect(from.rank, to.rank);
    builder.delay(from, static_cast<std::uint64_t>(arrival_ns));
    for (std::uint32_t layer = 0; layer < spec.layers; ++layer) {
      builder.compute(from, spec.compute_ns);
      builder.send(from, flow, spec.layer_bytes, layer + 1 == spec.layers);
    }
    builder.wait(to, flow);
    arrival_ns += draws.exponential(static_cast<double>(spec.interval_ns));
  }
}

void add_training_step(Builder& builder, std::span<const std::uint32_t> ranks, const TrainingStep& spec) {
  std::vector<Stream> computing;
  std::vector<Stream> reducing;
  for (const std::uint32_t rank : ranks) {
    computing.push_back(builder.main_stream(rank));
    reducing.push_back(builder.add_stream(rank));
  }
  const auto communicators = [&](const std::vector<Stream>& streams, std::size_t count, Placement placement) {
    std::vector<Communicator> result;
    for (const std::vector<Stream>& group : split(streams, count, placement)) {
      if (group.size() > 1) result.emplace_back(builder, group, spec.options);
    }
    return result;
  };
  std::vector<Communicator> tensor =
      communicators(computing, ranks.size() / spec.tensor_parallel, Placement::kPacked);
  std::vector<Communicator> data = communicators(reducing, spec.tensor_parallel, Placement::kStrided);
  const auto pass_layer = [&](std::uint64_t time_ns) {
    for (const std::uint64_t half : {time_ns / 2, time_ns - time_ns / 2}) {
      for (const Stream stream : computing) builder.compute(stream, half);
      for (Communicator& group : tensor) group.all_reduce(spec.activation_bytes);
    }
  };
  for (std::uint32_t step = 0; step < spec.repeat; ++step) {
    for (std::uint32_t layer = 0; layer < spec.layers; ++layer) pass_layer(spec.forward_ns);
    for (std::uint32_t layer = 0; layer < spec.layers; ++layer) {
      pass_layer(spec.backward_ns);
      for (std::size_t at = 0; at < ranks.size(); ++at) builder.order(computing[at], reducing[at]);
      for (Communicator& group : data) group.all_reduce(spec.gradient_bytes);
    }
    for (std::size_t at = 0; at < ranks.size(); ++at) {
      builder.order(reducing[at], computing[at]);
      builder.compute(computing[at], spec.optimizer_ns);
    }
  }
}

}  // namespace verbatim::workloads
