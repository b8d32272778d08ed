#pragma once

#include <stdexcept>

namespace verbatim {

// States one of Verbatim's own invariants. Nothing that a user or a rank supplies may reach a failing one.
inline void ensure(bool holds, const char* invariant) {
  if (!holds) [[unlikely]] {
    throw std::logic_error(invariant);
  }
}

}  // namespace verbatim
