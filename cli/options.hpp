// Validates the parsed command line, and converts it to the types that study/ works with. Every function here
// throws study::InputError for a bad value.
#pragma once

#include <string>

#include "cli/arguments.hpp"
#include "study/hardware/hardware.hpp"
#include "study/run/run.hpp"

namespace verbatim::cli {

// Reads the scenario file and applies --set and --seed. `exec` and `info` need no file; they then get a
// default scenario. With a `snapshot`, each file is read only once, however often it is loaded.
study::Scenario read_scenario(const Arguments& arguments, study::Snapshot* snapshot = nullptr);

// A result file saves some options of its run. When `run` repeats a result, this fills in those of them that
// the command line does not give.
Arguments with_saved_options(Arguments arguments, const study::Scenario& scenario);
study::SavedOptions options_to_save(const Arguments& arguments);

study::RunOptions parse_run_options(const Arguments& arguments);
// Returns nothing unless the run is on hardware.
std::optional<study::LaunchOptions> parse_launch_options(const Arguments& arguments);
unsigned parse_jobs(const Arguments& arguments, unsigned default_jobs);

// Both ends are included.
struct SeedRange {
  std::uint64_t first;
  std::uint64_t last;
};
// Parses the value of --seeds, which has the form A..B.
SeedRange parse_seed_range(const std::string& text);

}  // namespace verbatim::cli
