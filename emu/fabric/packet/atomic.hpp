// The operands of an atomic request: those of the AtomicETH, and the masks of mlx5's extended atomics.
#pragma once

#include <cstdint>

namespace verbatim::fabric {

struct AtomicOperands {
  std::uint64_t swap_or_add = 0;  // the original value, in an atomic acknowledgement
  std::uint64_t compare = 0;      // in an addition, the top bits of fields, out of which nothing is carried
  std::uint64_t swap_mask = 0;
  std::uint64_t compare_mask = 0;

  constexpr std::uint64_t added_to(std::uint64_t word) const {
    return ((word & ~compare) + (swap_or_add & ~compare)) ^ ((word ^ swap_or_add) & compare);
  }
  constexpr bool matches(std::uint64_t word) const { return ((word ^ compare) & compare_mask) == 0; }
  constexpr std::uint64_t swapped_into(std::uint64_t word) const {
    return (word & ~swap_mask) | (swap_or_add & swap_mask);
  }
};

}  // namespace verbatim::fabric
