#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "emu/check/finding.hpp"
#include "emu/supervisor/journal.hpp"
#include "study/metrics.hpp"
#include "study/traffic_view.hpp"
#include "workloads/order.hpp"
#include "workloads/recording.hpp"

namespace verbatim::study {

enum ExitStatus : std::uint8_t { kPass = 0, kFail = 1, kBadInput = 2, kCannotRun = 3 };

// A built-in flow, or all that one QP of a command sent.
struct FlowResult {
  std::size_t workload = 0;
  std::uint32_t source = 0;
  std::optional<std::uint32_t> destination;
  std::uint64_t bytes = 0;
  std::optional<Time> start;
  std::optional<Time> completion_time;
  std::string_view status = "unfinished";  // or "ok", "wrong_data", or the name of its error
  std::uint32_t nic = 0;
  std::uint32_t qp = 0;
  std::uint16_t source_port = 0;
  std::uint8_t priority = 0;
  std::vector<std::uint32_t> path;  // nodes
};

struct WorkloadResult {
  std::string name;
  std::string run_on;  // or "command"
  Metrics metrics;
  std::uint32_t unfinished_ranks = 0;
};

struct ExpectationResult {
  std::string text;
  Unit unit;
  std::optional<double> actual;
  bool holds;
};

struct HardwareResult {
  struct Rank {
    std::uint32_t rank;
    std::string host;
    std::string way;
  };
  std::vector<Rank> ranks;
  std::vector<workloads::NicCounters> nics;
};

struct Result {
  ExitStatus status = kPass;
  std::vector<std::string> reasons;  // why it did not pass
  bool partial = false;              // a signal or the timeout stopped it
  bool cut_short = false;            // that, or a process failed
  int signal = 0;
  std::uint64_t digest = 0;
  std::string irreproducible_because;
  Metrics metrics;
  std::vector<WorkloadResult> workloads;
  std::vector<FlowResult> flows;
  std::vector<ExpectationResult> expectations;
  std::vector<check::Finding> findings;
  bool checked = false;  // whether the checker watched
  std::vector<std::string> notes;
  std::optional<TrafficView> view;  // these two if they were asked for
  std::optional<workloads::Recording> recording;
  std::optional<HardwareResult> hardware;         // if it ran there
  std::vector<supervisor::FileState> files_read;  // by its processes, if that was asked for
  bool all_files_known = false;
  int command_status = 0;  // under `exec`, as a shell would report it
  double wall_seconds = 0;
  std::uint64_t peak_memory_bytes = 0;
};

}  // namespace verbatim::study
