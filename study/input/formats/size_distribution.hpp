// Parses the distribution of flow sizes that the `poisson` pattern draws from.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "workloads/patterns.hpp"

namespace verbatim::study {

// Each row is a point of the cumulative distribution: a size, and the share of flows that are no larger.
// Shares run from 0 to 1, or from 0 to 100. `size_unit_bytes` is the workload's `size_unit`, the number of
// bytes that a size of 1 stands for. Throws InputError.
workloads::SizeDistribution parse_size_distribution(const std::string& text, const std::string& file_name,
                                                    std::optional<std::uint64_t> size_unit_bytes = {});

}  // namespace verbatim::study
