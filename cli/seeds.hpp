// Runs one command line for a range of seeds, each in a process of its own.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "cli/arguments.hpp"
#include "study/output/destination.hpp"

namespace verbatim::cli {

struct Search {
  std::uint64_t first;
  std::uint64_t last;
  std::uint64_t jobs;
  Arguments arguments;
  study::OutputGuard guard;  // which knows the inputs
};

// "A..B". Throws study::ValueError.
std::pair<std::uint64_t, std::uint64_t> parse_seeds(const std::string& text);

// Prints a line for each seed, in order, and for a failure all that it printed and its `replay`. Returns the
// status of the first failure, so the outcome does not depend on `jobs`. An output whose path does not hold
// {seed} is that of the first failure, or else of the last seed.
int search(const Search& plan, const std::function<int(const Arguments&)>& run,
           const std::function<std::string(std::uint64_t)>& replay);

}  // namespace verbatim::cli
