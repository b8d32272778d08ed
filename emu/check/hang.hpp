// Writes the report for a run that has hung or timed out. The report says which threads wait for which words
// of memory, which rank waits for which, and the first cause if one can be found.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "emu/check/finding.hpp"
#include "emu/gpu/observer.hpp"
#include "emu/nic/nic.hpp"

namespace verbatim::check {

class Ledger;

// The threads of one rank that cannot make progress.
struct Waiting {
  std::uint32_t rank;
  std::string who;  // such as "rank 3 (gather)"
  std::vector<gpu::StuckThreads> gpu_threads;
  bool host_polls;       // a host thread is in a polling loop
  bool host_awaits_gpu;  // a host thread is in a CUDA synchronization
};

// Why the run was stopped.
enum class Ending : std::uint8_t {
  kHang,           // nothing more can happen
  kTimeoutAtRest,  // the NICs had long been idle; host threads may be waiting in ways that cannot be seen
  kTimeoutAtWork,  // the NICs were still busy, so the program may only be slow
};

// `ledger` is null if the checker is off. The report then cannot say what the polled words are, and the only
// cause that it can find is a missing doorbell.
Finding explain_hang(const std::vector<Waiting>& ranks, const std::vector<const nic::Nic*>& nics,
                     Ledger* ledger, Ending ending);

}  // namespace verbatim::check
