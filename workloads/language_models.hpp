// The traffic of serving and training a language model.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "workloads/collectives.hpp"

namespace verbatim::workloads {

// The prefill ranks take the requests in turn. Each sends a layer's cache while it computes the next.
struct KvCache {
  std::vector<std::uint32_t> prefill;
  std::vector<std::uint32_t> decode;  // one is drawn for each request
  std::uint32_t requests = 0;
  std::uint32_t layers = 0;
  std::uint64_t layer_bytes = 0;
  std::uint64_t compute_ns = 0;   // of a layer
  std::uint64_t interval_ns = 0;  // the mean time between requests
  std::uint64_t seed = 0;
};
void add_kv_cache(Builder& builder, const KvCache& spec);

// As in Megatron-LM (Shoeybi et al., 2019), tensor-parallel ranks all-reduce their activations twice in each
// layer and direction, and wait for that. A layer's gradients are all-reduced beside the backward pass of the
// next.
struct TrainingStep {
  std::uint32_t layers = 0;
  std::uint64_t forward_ns = 0;  // these two of a layer
  std::uint64_t backward_ns = 0;
  std::uint64_t optimizer_ns = 0;
  std::uint64_t gradient_bytes = 0;
  std::uint32_t tensor_parallel = 1;  // so many ranks in a row
  std::uint64_t activation_bytes = 0;
  std::uint32_t repeat = 1;
  CollectiveOptions options;
};
void add_training_step(Builder& builder, std::span<const std::uint32_t> ranks, const TrainingStep& spec);

}  // namespace verbatim::workloads
