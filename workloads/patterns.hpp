// Generates the flows of the classic traffic patterns: incast, permutation, all-to-all and Poisson arrivals.
// Each generator copies the size, start time and priority of its flows from a `prototype` flow.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "workloads/builder.hpp"

namespace verbatim::workloads {

// How items are divided into groups.
enum class Placement : std::uint8_t {
  kPacked,   // each group is a run of consecutive items
  kStrided,  // consecutive items go to different groups, in turn
};

// Divides `items` into `group_count` groups of equal size.
template <class T>
std::vector<std::vector<T>> split_into_groups(const std::vector<T>& items, std::size_t group_count,
                                              Placement placement) {
  std::vector<std::vector<T>> groups(group_count);
  for (std::size_t i = 0; i < items.size(); ++i) {
    const std::size_t group =
        placement == Placement::kPacked ? i * group_count / items.size() : i % group_count;
    groups[group].push_back(items[i]);
  }
  return groups;
}

// Every other rank sends to `receiver`.
std::vector<Flow> incast(std::span<const std::uint32_t> ranks, std::uint32_t receiver, Flow prototype);
// Every rank sends to one other rank and receives from one other rank. The seed decides the pairs.
std::vector<Flow> permutation(std::span<const std::uint32_t> ranks, std::uint64_t seed, Flow prototype);
// Each rank sends first to the rank after itself, so that the ranks do not all start with the same receiver.
std::vector<Flow> all_to_all(std::span<const std::uint32_t> ranks, Flow prototype);

// A flow that starts only after certain earlier flows have finished.
struct DependentFlow {
  struct Condition {
    std::uint32_t flow;  // the index of an earlier flow in the same list
    // If true, the earlier flow has the same source as this one, and must have completed there. If false, the
    // earlier flow goes to this one's source, and must have arrived there.
    bool is_completion;
  };
  Flow flow;
  std::vector<Condition> conditions{};
};
void add_dependent_flows(Builder& builder, std::span<const DependentFlow> flows);

// A cumulative distribution of flow sizes, which is linear between its points.
struct SizeDistribution {
  struct Point {
    double bytes;
    double cumulative_share;  // the fraction of flows that have at most this size; 1 for the last point
  };
  std::vector<Point> points;

  double mean() const;
  // Returns the size that the fraction `share` of flows does not exceed. `share` must be less than 1.
  double quantile(double share) const;
};

// Each rank starts flows as a Poisson process, to other ranks that are chosen at random. `mean_gap_ns` is the
// mean time between two flows of one rank. There must be at least two ranks.
std::vector<Flow> poisson(std::span<const std::uint32_t> ranks, const SizeDistribution& sizes,
                          double mean_gap_ns, std::uint64_t duration_ns, std::uint64_t seed,
                          const Flow& prototype);

}  // namespace verbatim::workloads
