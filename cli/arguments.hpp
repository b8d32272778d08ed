#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace verbatim::cli {

struct Arguments {
  enum class Command : std::uint8_t { kRun, kCheck, kExec, kBuild, kSweep, kCompare, kInfo, kEmulatedInfo };
  Command command = Command::kRun;
  std::string scenario;
  std::vector<std::string> settings;
  std::optional<std::string> seed;
  std::string json;
  std::string junit;
  std::string pcap;
  std::string trace;
  std::string report;
  std::string record;
  // Under --seeds: for an output that one seed writes to a temporary file, the path at which it may end up.
  std::map<std::string, std::string> final_paths;
  std::vector<std::string> axes;
  std::string out;
  std::string rank_by = "sim_time";
  std::optional<std::string> seeds;
  std::optional<std::string> jobs;
  std::optional<std::string> threads;
  bool keep_going = false;
  std::string clock = "wall";
  std::optional<std::string> timeout;
  std::vector<std::string> ptx;
  std::string hosts = "2";
  std::string on = "emulator";
  std::string gpu = "virtual";
  std::optional<std::string> host_list;
  std::optional<std::string> launcher;
  std::vector<std::string> results;
  bool allow_idle = false;
  std::vector<std::string> program;  // of `exec` or `build`, or of the result that `run` repeats
  std::string directory;             // in which that ran
};

// Or the exit status, once it has printed help or an error.
std::variant<Arguments, int> parse_arguments(int argc, char** argv);

}  // namespace verbatim::cli
