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

enum class Ending : std::uint8_t {
  kHang,           // nothing more can happen
  kTimeoutAtRest,  // cut off, long after the NICs last had work; host threads may wait unseen
  kTimeoutAtWork,  // cut off, and perhaps only slow
};

// Without the checker's ledger, words have no names and there is no first cause.
Finding explain_hang(const std::vector<Waiting>& ranks, const std::vector<const nic::Nic*>& nics,
                     Ledger* ledger, Ending ending);

}  // namespace verbatim::check
