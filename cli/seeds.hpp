// Runs one command line for a range of seeds, each in a process of its own.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace verbatim::cli {

struct Search {
  std::uint64_t first;
  std::uint64_t last;
  std::uint64_t jobs;
  bool keep_going;
  // Outputs whose paths do not hold {seed}. Each ends up as that of the first failure, or else of the last
  // seed.
  std::vector<std::string> shared_outputs;
};

// "A..B". Throws study::ValueError.
std::pair<std::uint64_t, std::uint64_t> parse_seeds(const std::string& text);
// Where one seed writes a shared output.
std::string output_of(const std::string& path, std::uint64_t seed);

// Prints a line for each seed, in order, and for a failure all that it printed and its `replay`. Returns the
// status of the first failure, so the outcome does not depend on `jobs`.
int search(const Search& plan, const std::function<int(std::uint64_t)>& run,
           const std::function<std::string(std::uint64_t)>& replay);

}  // namespace verbatim::cli
