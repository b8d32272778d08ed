// The parts of the collectives' reader that the `training_step` pattern also uses, for its all-reduces.
#pragma once

#include "study/input/patterns/pattern.hpp"
#include "workloads/collectives.hpp"

namespace verbatim::study {

// Reads `algorithm`, `channels` and `slice`. `algorithms` lists the allowed names in the order of
// workloads::Algorithm. If the list is empty, the pattern has no `algorithm` key and uses a ring.
workloads::CollectiveOptions read_collective_options(const PatternReader& reader, const Words& algorithms);

// Each of `group_count` groups runs the same collective `repeat` times.
struct CollectiveBatch {
  workloads::Collective collective;
  workloads::CollectiveOptions options;
  std::size_t group_count;
  std::size_t group_size;
  std::uint64_t bytes;
  double repeat;
};

// Adds an estimate of the batch's flows and messages to the scenario's totals.
void add_collectives_to_totals(const PatternReader& reader, const CollectiveBatch& batch);

}  // namespace verbatim::study
