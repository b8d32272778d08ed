#pragma once

#include <cstdint>

#include "emu/nic/port/address.hpp"

namespace verbatim::study {

inline constexpr std::uint64_t kMostHosts = nic::kMostHosts;
inline constexpr std::uint64_t kMostLinks = 1 << 20;
inline constexpr std::uint64_t kMostFlows = 1 << 22;
inline constexpr std::uint64_t kMostMessages = 1 << 24;
inline constexpr std::uint64_t kMaxProcesses = 1024;  // that a run starts on one machine
inline constexpr double kMaxWaitNs = 24 * 3600e9;
inline constexpr std::uint64_t kMostRuns = 100'000;  // of a sweep
inline constexpr int kMaxDepth = 32;                 // of a scenario
inline constexpr std::uint64_t kLargestScenario = 4 << 20;
inline constexpr std::uint64_t kLargestFile = 256 << 20;
inline constexpr std::uint64_t kLargestResult = 2000 << 20;  // has room for the most flows
inline constexpr std::uint64_t kLargestFlow = std::uint64_t{1} << 40;

}  // namespace verbatim::study
