// Upper limits on the user's input. The readers check them before they allocate, so that a mistyped number is
// refused at once instead of exhausting memory or time. Except for kMaxHosts and kMaxFlowPriority, the values
// are arbitrary: no format or hardware dictates them.
#pragma once

#include <cstdint>

#include "emu/nic/port/address.hpp"

namespace verbatim::study {

// The size of the cluster.
inline constexpr std::uint64_t kMaxHosts = nic::kMaxHosts;
inline constexpr std::uint64_t kMaxTopologyLinks = 1 << 20;

// Totals over all workloads of a scenario.
inline constexpr std::uint64_t kMaxFlows = 1 << 22;
inline constexpr std::uint64_t kMaxMessages = 1 << 24;
inline constexpr std::uint64_t kMaxProcesses = 1024;
// The simulated time that workloads may spend computing and waiting: 24 hours.
inline constexpr double kMaxWaitNs = 24 * 3600e9;

inline constexpr std::uint64_t kMaxFlowBytes = std::uint64_t{1} << 40;
// The `class` key gives a flow's priority on Ethernet, and its service level on InfiniBand.
inline constexpr std::uint64_t kMaxFlowPriority = 7;

// The number of runs in one sweep.
inline constexpr std::uint64_t kMaxSweepRuns = 100'000;

// How deeply the maps and lists of a scenario may nest.
inline constexpr int kMaxNestingDepth = 32;

// The sizes of input files. A result file has room for kMaxFlows flows.
inline constexpr std::uint64_t kMaxScenarioBytes = 4 << 20;
inline constexpr std::uint64_t kMaxFileBytes = 256 << 20;
inline constexpr std::uint64_t kMaxResultBytes = 2000 << 20;

}  // namespace verbatim::study
