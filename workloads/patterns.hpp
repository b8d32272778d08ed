// Traffic patterns. Each copies `shape` for its size, start and priority.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "workloads/flow.hpp"

namespace verbatim::workloads {

// Every rank but `to` sends to it.
std::vector<Flow> incast(std::span<const std::uint32_t> ranks, std::uint32_t to, Flow shape);
// Every rank sends to one other and receives from one other; the pairing is drawn from the seed.
std::vector<Flow> permutation(std::span<const std::uint32_t> ranks, std::uint64_t seed, Flow shape);
// Each rank begins with the one after it, so that they do not all begin with the same.
std::vector<Flow> all_to_all(std::span<const std::uint32_t> ranks, Flow shape);

}  // namespace verbatim::workloads
