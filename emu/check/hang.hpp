// Explains a run that cannot go on: who waits for which word, and where that began.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "emu/check/finding.hpp"
#include "emu/gpu/observer.hpp"
#include "emu/nic/nic.hpp"

namespace verbatim::check {

class Ledger;

// Threads that cannot go on, on one rank.
struct Waiting {
  std::uint32_t rank;
  std::string who;  // such as "rank 3 (gather)"
  std::vector<gpu::StuckThreads> gpu_threads;
  bool host_polls;
  bool host_awaits_gpu;
};

// Without the checker's ledger, words have no names and there is no first cause. `stopped` is for a run that
// was cut off, whose host threads may wait unseen.
Finding explain_hang(const std::vector<Waiting>& ranks, const std::vector<const nic::Nic*>& nics,
                     Ledger* ledger, bool stopped);

}  // namespace verbatim::check
