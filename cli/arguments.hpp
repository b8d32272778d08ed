// The command line of `verbatim`, split into its options but not yet interpreted. Values stay text here;
// options.hpp validates and converts them. The help texts in arguments.cpp say what each option means.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace verbatim::cli {

// `verbatim exec` exits with its command's status. Like env and timeout, it uses 125 for its own errors.
inline constexpr int kExecErrorStatus = 125;
// A shell reports a process that a signal has killed as this number plus the signal's.
inline constexpr int kSignalStatusBase = 128;

enum class Subcommand : std::uint8_t {
  kRun,
  kCheck,
  kExec,
  kBuild,
  kSweep,
  kCompare,
  kInfo,          // `info` with no options, which describes this machine
  kEmulatedInfo,  // `info` with options, which describes an emulated host
};

struct Arguments {
  Subcommand subcommand = Subcommand::kRun;

  // The scenario.
  std::string scenario_path;
  std::vector<std::string> settings;  // --set
  std::optional<std::string> seed;
  std::string host_count = "2";  // --hosts of `exec` and `info`

  // Output files. An empty path means that the file was not asked for.
  std::string json_path;
  std::string junit_path;
  std::string pcap_path;
  std::string trace_path;
  std::string report_path;
  std::string record_path;
  // With --seeds, some of the paths above are replaced by temporary files. This maps each temporary file to
  // the path that the user gave.
  std::map<std::string, std::string> final_paths;

  // Several runs: --seeds and `sweep`.
  std::optional<std::string> seeds;
  std::optional<std::string> jobs;
  bool keep_going = false;
  std::vector<std::string> axes;  // --vary
  std::string out_folder;
  std::string rank_by = "sim_time";

  // How a run is carried out.
  std::optional<std::string> threads;
  std::optional<std::string> timeout;
  std::string clock = "wall";
  std::string gpu = "virtual";
  std::vector<std::string> ptx_folders;
  // A run whose commands use no NIC and no GPU is called idle, and fails unless this is set.
  bool allow_idle = false;

  // Runs on hardware.
  std::string target = "emulator";        // --on
  std::optional<std::string> host_names;  // --hosts of `run`
  std::optional<std::string> launcher;

  std::vector<std::string> result_paths;  // of `compare`

  // The words after `--`. When `run` repeats the result of an `exec`, both fields come from that result.
  std::vector<std::string> user_command;
  std::string working_directory;

  bool is_on_hardware() const { return target == "hardware"; }
};

// Returns the arguments, or else the exit status if it has printed help, the version or an error.
std::variant<Arguments, int> parse_arguments(int argc, char** argv);

}  // namespace verbatim::cli
