// Traffic patterns. Each copies `shape` for its size, start and priority.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "workloads/builder.hpp"

namespace verbatim::workloads {

enum class Placement : std::uint8_t { kPacked, kStrided };

// Into `count` groups of one size: each a run of neighbours, or each every count-th item.
template <class T>
std::vector<std::vector<T>> split(const std::vector<T>& items, std::size_t count, Placement placement) {
  std::vector<std::vector<T>> groups(count);
  for (std::size_t at = 0; at < items.size(); ++at)
    groups[placement == Placement::kPacked ? at * count / items.size() : at % count].push_back(items[at]);
  return groups;
}

// Every rank but `to` sends to it.
std::vector<Flow> incast(std::span<const std::uint32_t> ranks, std::uint32_t to, Flow shape);
// Every rank sends to one other and receives from one other; the pairing is drawn from the seed.
std::vector<Flow> permutation(std::span<const std::uint32_t> ranks, std::uint64_t seed, Flow shape);
// Each rank begins with the one after it, so that they do not all begin with the same.
std::vector<Flow> all_to_all(std::span<const std::uint32_t> ranks, Flow shape);

// It starts when earlier ones have completed at its source, or arrived there.
struct DependentFlow {
  struct Condition {
    std::uint32_t flow;
    bool completed;
  };
  Flow flow;
  std::vector<Condition> conditions{};
};
void add_dependent(Builder& builder, std::span<const DependentFlow> flows);

// A cumulative distribution, which is linear between its points. The last share is 1.
struct SizeDistribution {
  struct Point {
    double bytes;
    double share;
  };
  std::vector<Point> points;

  double mean() const;
  // `share` is under 1.
  double quantile(double share) const;
};

// Each of two ranks or more starts flows at random times, to others that are chosen at random.
std::vector<Flow> poisson(std::span<const std::uint32_t> ranks, const SizeDistribution& sizes,
                          double mean_gap_ns, std::uint64_t duration_ns, std::uint64_t seed,
                          const Flow& shape);

}  // namespace verbatim::workloads
