// The traffic of a mixture-of-experts layer under expert parallelism, modelled on DeepEP's low-latency
// kernels. In the dispatch phase, each token goes to its experts; in the combine phase, their outputs come
// back. A phase has one put for each token and expert. Then every rank signals every other rank, because a
// receiver does not know in advance which ranks will send to it.
#pragma once

#include <cstdint>
#include <span>

#include "workloads/builder.hpp"

namespace verbatim::workloads {

struct Experts {
  bool dispatch = true;
  bool combine = true;
  std::uint32_t tokens = 0;      // on each rank
  std::uint32_t top_k = 0;       // how many experts each token goes to
  std::uint32_t experts = 0;     // in all; they are spread evenly over the ranks
  std::uint64_t hidden = 0;      // the number of values in a token
  bool fp8 = true;               // dispatch uses FP8 instead of BF16; combine always uses BF16
  double skew = 0;               // the nth most popular expert has the weight n^-skew
  std::uint64_t compute_ns = 0;  // the time between dispatch and combine
  std::uint32_t repeat = 1;
  std::uint64_t seed = 0;

  // The size of one token's message in each phase.
  std::uint64_t dispatch_bytes() const;
  std::uint64_t combine_bytes() const;
};

void add_experts(Builder& builder, std::span<const std::uint32_t> ranks, const Experts& spec);

}  // namespace verbatim::workloads
