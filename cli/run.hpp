// Carries out one run of `verbatim run` or `verbatim exec`, and turns errors into messages and exit statuses.
#pragma once

#include <functional>
#include <string>

#include "cli/arguments.hpp"
#include "study/scenario.hpp"

namespace verbatim::cli {

// Runs the scenario, writes the output files, prints the summary and returns the exit status. `program_name`
// is argv[0] of this process.
int run_once(const std::string& program_name, const Arguments& arguments, const study::Scenario& scenario);

// Returns the exit status that `action` returns. If `action` throws, this prints the error and returns the
// status that `subcommand` uses for it.
int catch_errors(Subcommand subcommand, const std::function<int()>& action);

}  // namespace verbatim::cli
