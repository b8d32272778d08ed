// Finds the machine's NICs, and ranks them. Not public.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/detail/devices/context.hpp"

namespace gdaki::detail {

struct Nic {
  std::string name;
  std::string refusal;       // empty if it is usable
  std::string devx_refusal;  // empty if kernels can drive it themselves
  int distance;              // in PCI hops from the current GPU; -1 if unknown
};

// Those with DEVX come first, then the other usable ones; and among the best the nearest first.
std::vector<Nic> survey_nics();
// The best ones, in that order. If there is none, the error gives each one's refusal.
std::vector<Nic> usable_nics();
// With its MTU and GID. The error says why it is unusable.
std::shared_ptr<Context> open_nic(const std::string& name);

}  // namespace gdaki::detail
