// Expert parallelism, as DeepEP's low-latency kernels do it: one put for each token and expert, and then a
// signal to every rank, since nobody knows beforehand who sends to it.
#pragma once

#include <cstdint>
#include <span>

#include "workloads/builder.hpp"

namespace verbatim::workloads {

struct Experts {
  bool dispatch = true;
  bool combine = true;
  std::uint32_t tokens = 0;  // of each rank
  std::uint32_t top_k = 0;
  std::uint32_t experts = 0;  // spread evenly over the ranks
  std::uint64_t hidden = 0;
  bool fp8 = true;               // else BF16, which a combine always is
  double skew = 0;               // the nth most popular expert has the weight n^-skew
  std::uint64_t compute_ns = 0;  // between the two
  std::uint32_t repeat = 1;
  std::uint64_t seed = 0;

  // With a header of 16 bytes, and under FP8 a 4-byte scale for every 128 values.
  std::uint64_t dispatch_bytes() const { return 16 + (fp8 ? hidden + (hidden + 127) / 128 * 4 : 2 * hidden); }
  std::uint64_t combine_bytes() const { return 2 * hidden; }
};

void add_experts(Builder& builder, std::span<const std::uint32_t> ranks, const Experts& spec);

}  // namespace verbatim::workloads
