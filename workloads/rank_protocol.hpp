// The messages between the `verbatim` command and its rank processes in a run on real hardware. The machines
// share no file. Instead, rank 0 reads one RunRequest from its standard input, and at the end it prints a
// RankReport for each rank on its standard output. The format is private to one version of Verbatim.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace verbatim::workloads {

// One rank of a workload that runs the user's own command.
struct UserCommand {
  std::uint32_t workload;
  std::uint32_t first_slot;  // the slot on which this workload's rank 0 runs
  std::vector<std::string> arguments;
  std::map<std::string, std::string> environment;
  std::string directory;
};

// One of the processes that the launcher (mpirun or srun) starts. Only the scenario's ranks that have work
// get a slot, so a slot's index is the launcher's rank, which may differ from the scenario's.
struct Slot {
  std::uint32_t rank;  // the rank in the scenario
  std::uint32_t nic;   // the index of the rank's NIC within its host
  std::string host;    // the name from --hosts; empty without that flag
  std::vector<UserCommand> commands;
};

struct RunRequest {
  std::string version;  // of Verbatim
  bool on_gpu = false;
  std::vector<Slot> slots;
  std::string job_file;  // the contents of the job file (job_file.hpp), which holds all plans
};

struct NicCounters {
  std::string host;
  std::string device;
  std::string guid;
  std::map<std::string, std::uint64_t> counters;  // in a report: the increase of each counter during the run
};

// One 64-bit word of JobFile::outcome_bytes(), in which a rank records the times and results of its work.
struct OutcomeWord {
  std::uint64_t index;
  std::uint64_t value;
};

// The status of a user's command that had not exited.
inline constexpr int kStillRunning = -1;

struct RankReport {
  std::string host;
  // Why the rank's machine cannot run the job. If any rank has such an error, no rank has run.
  std::string hardware_error{};
  bool is_gpu_error = false;        // `hardware_error` is about the GPU, not the NIC
  std::string transport_summary{};  // the transport, NIC, doorbell mode and kind of memory that the rank used
  std::vector<NicCounters> nics{};
  std::vector<OutcomeWord> outcome_words{};  // only the words that are not 0
  std::vector<int> command_statuses{};       // for each UserCommand: a waitpid status, or kStillRunning
};

std::string encode_request(const RunRequest& request);
// Throws std::runtime_error if the bytes are not a request.
RunRequest decode_request(std::string_view bytes);

// Returns one line of text. It can be decoded even if the launcher breaks it up and labels each piece, as
// `mpirun --tag-output` does.
std::string encode_report(const RankReport& report);
// Decodes all reports in the launcher's output, and appends the lines that hold no report to `other_lines`.
// Throws std::runtime_error if a report is damaged.
std::vector<RankReport> decode_reports(std::string_view output, std::string& other_lines);

}  // namespace verbatim::workloads
