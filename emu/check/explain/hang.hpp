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
struct WaitingRank {
  std::uint32_t rank;
  std::string name;  // such as "rank 3 (gather)"
  std::vector<gpu::StuckThreads> gpu_threads;
  bool is_host_polling;          // a host thread is in a polling loop
  bool is_host_waiting_for_gpu;  // a host thread is in a CUDA synchronization
};

// Why the run was stopped.
enum class StopReason : std::uint8_t {
  kHang,              // nothing more can happen
  kTimeoutWhileIdle,  // the NICs had long had no work; host threads may be in waits that cannot be seen
  kTimeoutWhileBusy,  // the NICs were still busy, so the program may only be slow
};

// `ledger` is the checker's record of processes, QPs and memory, and is null if the checker is off. The
// report then cannot say what the polled words are, and the only cause that it can find is a missing
// doorbell.
Finding explain_hang(const std::vector<WaitingRank>& ranks, const std::vector<const nic::Nic*>& nics,
                     Ledger* ledger, StopReason ending);

}  // namespace verbatim::check
