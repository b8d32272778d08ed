#include "workloads/patterns.hpp"

#include <algorithm>
#include <functional>
#include <random>

namespace verbatim::workloads {

std::vector<Flow> incast(std::span<const std::uint32_t> ranks, std::uint32_t to, Flow shape) {
  std::vector<Flow> flows;
  shape.destination = to;
  for (const std::uint32_t rank : ranks) {
    shape.source = rank;
    if (rank != to) flows.push_back(shape);
  }
  return flows;
}

std::vector<Flow> all_to_all(std::span<const std::uint32_t> ranks, Flow shape) {
  std::vector<Flow> flows;
  flows.reserve(ranks.size() * ranks.size());
  for (std::size_t from = 0; from < ranks.size(); ++from) {
    shape.source = ranks[from];
    for (std::size_t step = 1; step < ranks.size(); ++step) {
      shape.destination = ranks[(from + step) % ranks.size()];
      flows.push_back(shape);
    }
  }
  return flows;
}

std::vector<Flow> permutation(std::span<const std::uint32_t> ranks, std::uint64_t seed, Flow shape) {
  if (ranks.size() < 2) return {};
  // The standard fixes this engine's output, but not std::shuffle's use of it.
  std::mt19937_64 random(seed);
  std::vector<std::uint32_t> peers(ranks.begin(), ranks.end());
  // About one shuffle in e leaves no rank with itself.
  while (!std::ranges::equal(peers, ranks, std::not_equal_to{})) {
    for (std::size_t left = peers.size(); left > 1; --left)
      std::swap(peers[left - 1], peers[random() % left]);
  }
  std::vector<Flow> flows;
  for (std::size_t at = 0; at < ranks.size(); ++at) {
    shape.source = ranks[at];
    shape.destination = peers[at];
    flows.push_back(shape);
  }
  return flows;
}

}  // namespace verbatim::workloads
