#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

namespace verbatim::sim {

// The nearest-rank percentile of a sorted, non-empty sample. It is always one of the sample's values.
template <class T>
T percentile(std::span<const T> sorted, std::size_t percent) {
  const std::size_t rank = (percent * sorted.size() + 99) / 100;
  return sorted[std::max<std::size_t>(rank, 1) - 1];
}

}  // namespace verbatim::sim
