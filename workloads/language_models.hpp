// Two built-in workloads that imitate the traffic of a large language model: the transfer of KV caches when
// serving it, and a step of training it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "workloads/collectives.hpp"

namespace verbatim::workloads {

// For each request, a prefill rank sends a KV cache to a decode rank. It sends each layer's cache while it
// computes the next layer.
struct KvCacheSpec {
  std::vector<std::uint32_t> prefill_ranks;  // these ranks take the requests in turn
  std::vector<std::uint32_t> decode_ranks;   // one of these ranks is drawn at random for each request
  std::uint32_t requests = 0;
  std::uint32_t layers = 0;
  std::uint64_t layer_bytes = 0;
  std::uint64_t compute_ns = 0;   // for one layer
  std::uint64_t interval_ns = 0;  // the mean time between requests
  std::uint64_t seed = 0;
};
void add_kv_cache(Builder& builder, const KvCacheSpec& spec);

// As in Megatron-LM (Shoeybi et al., 2019), tensor-parallel ranks all-reduce their activations twice in each
// layer of each pass, and wait for the result. Data-parallel ranks all-reduce a layer's gradients while they
// compute the backward pass of the next layer.
struct TrainingStepSpec {
  std::uint32_t layers = 0;
  std::uint64_t forward_ns = 0;   // for one layer
  std::uint64_t backward_ns = 0;  // for one layer
  std::uint64_t optimizer_ns = 0;
  std::uint64_t gradient_bytes = 0;
  std::uint32_t tensor_parallel = 1;  // the number of consecutive ranks in a tensor-parallel group
  std::uint64_t activation_bytes = 0;
  std::uint32_t repeat = 1;
  CollectiveOptions options;
};
void add_training_step(Builder& builder, std::span<const std::uint32_t> ranks, const TrainingStepSpec& spec);

}  // namespace verbatim::workloads
