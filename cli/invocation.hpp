// What the commands make of their arguments. All throw study::InputError.
#pragma once

#include <string>

#include "cli/arguments.hpp"
#include "study/hardware/hardware.hpp"
#include "study/input/text/quantity.hpp"
#include "study/run/run.hpp"

namespace verbatim::cli {

template <class Parse>
auto parse_flag(const std::string& flag, const std::string& text, Parse parse) {
  try {
    return parse(text);
  } catch (const study::ValueError& error) {
    throw study::InputError(flag, error.what());
  }
}

study::Scenario load(const Arguments& arguments, study::Snapshot* snapshot = nullptr);
// When a result is repeated: the arguments, with those that it has saved where they say nothing else.
Arguments with_saved_options(Arguments arguments, const study::Scenario& scenario);
study::SavedOptions options_to_save(const Arguments& arguments);
study::RunOptions options_of(const Arguments& arguments);
// Nothing, unless the run is on hardware.
std::optional<study::Site> site_of(const Arguments& arguments);
unsigned jobs_of(const Arguments& arguments, unsigned usual);
// For a shell.
std::string quote(const std::string& word);
std::string replay_command(const std::string& self, const Arguments& arguments, std::uint64_t seed);

}  // namespace verbatim::cli
