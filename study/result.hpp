// The result of running a scenario, in the simulator or on hardware: the verdict, the metrics, the flows and
// the findings. A finding is a problem that a named rule has detected. study/report/ turns a result into
// text, JSON and HTML.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "emu/check/finding.hpp"
#include "emu/supervisor/journal.hpp"
#include "study/link_statistics.hpp"
#include "study/metrics.hpp"
#include "workloads/rank_protocol.hpp"
#include "workloads/recording.hpp"

namespace verbatim::study {

// The exit status of the `verbatim` command. If several apply, the highest is used.
enum ExitStatus : std::uint8_t { kPass = 0, kFail = 1, kBadInput = 2, kCannotRun = 3 };

// One flow of a built-in workload, or everything that one QP of a user's command sent.
struct FlowResult {
  std::size_t workload = 0;                  // An index into Result::workloads.
  std::uint32_t source = 0;                  // The sending rank.
  std::optional<std::uint32_t> destination;  // The receiving rank, if there is exactly one.
  std::uint64_t bytes = 0;
  std::optional<Time> start;               // Counted from the run's time 0. Unset if the flow never began.
  std::optional<Time> completion_time;     // The FCT, which is a duration: it counts from `start`.
  std::string_view status = "unfinished";  // The others are "ok", "wrong_data" and the names of CQE errors.
  std::uint32_t nic = 0;                   // The sending NIC.
  std::uint32_t qp = 0;                    // The sending QP's number, or 0 if the flow used no NIC.
  std::uint16_t source_port = 0;           // The UDP source port, which ECMP hashes.
  std::uint8_t priority = 0;
  std::vector<std::uint32_t> path;  // The node ids of the switches that the flow crossed.
};

struct WorkloadResult {
  std::string name;
  std::string run_on;  // "gpu", "cpu" or "model" for a built-in workload, and otherwise "command".
  Metrics metrics;
  std::uint32_t unfinished_ranks = 0;
};

struct ExpectationResult {
  std::string text;  // The expectation as the scenario wrote it.
  Unit unit;
  std::optional<double> actual;  // Unset if the value was not measured.
  bool is_met;
};

// What only a run on real hardware reports.
struct HardwareResult {
  struct Rank {
    std::uint32_t rank;
    std::string host;
    std::string datapath;  // Describes the transport, NIC, doorbell mode and memory that the rank used.
  };
  std::vector<Rank> ranks;
  std::vector<workloads::NicCounters> nics;
};

struct Result {
  ExitStatus status = kPass;
  std::vector<std::string> failure_reasons;  // Why the run did not pass.
  bool is_partial = false;                   // A signal or the timeout stopped the run.
  bool ended_early = false;                  // A signal, the timeout or a failed process stopped the run.
  int interrupt_signal = 0;                  // The signal that interrupted the run, or 0.
  std::uint64_t digest = 0;  // A hash of what the hardware did. Reproducible runs repeat it exactly.
  std::string irreproducible_because;  // Empty if the run is reproducible.
  Metrics metrics;
  std::vector<WorkloadResult> workloads;
  std::vector<FlowResult> flows;
  std::vector<ExpectationResult> expectations;
  std::vector<check::Finding> findings;
  bool was_checker_on = false;     // Whether the rules of emu/check/ were checked.
  std::vector<std::string> notes;  // Remarks for the user, which do not affect the verdict.
  std::optional<FabricStatistics> fabric_statistics;  // Set only if RunOptions asked for it.
  std::optional<workloads::Recording> recording;      // Set only if RunOptions asked for it.
  std::optional<HardwareResult> hardware;             // Set only if the run was on hardware.
  std::vector<supervisor::FileState> files_read;      // What the run's processes read, if RunOptions asked.
  bool are_all_files_known = false;                   // Whether `files_read` is complete.
  int command_status = 0;  // The exit status of the command given to `exec`, as a shell would report it.
  double wall_seconds = 0;
  std::uint64_t peak_memory_bytes = 0;
};

}  // namespace verbatim::study
