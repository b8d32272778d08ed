// The grid that a sweep covers. Each --vary flag is an axis, and a "choice" takes one value from every axis.
// The sweep runs each choice with each seed.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace verbatim::study {

struct Axis {
  std::string key;
  std::string title;  // the column heading: the key, with a number added if an earlier axis has the same key
  std::vector<std::string> values;

  // How reports show a value. A value that may be a secret is shown by its number instead.
  std::string label(std::size_t index) const;
};

struct Choice {
  std::vector<std::string> value_labels;  // for each axis
  std::vector<std::string> settings;      // for each axis, as KEY=VALUE

  std::string label() const;
};

// Parses flags of the form KEY=A,B. A comma inside brackets or quotes does not separate values. Throws
// InputError.
std::vector<Axis> parse_axes(const std::vector<std::string>& flags);
// Returns every combination of values, with the last axis changing fastest. Throws InputError if the sweep
// would have too many runs.
std::vector<Choice> make_choices(const std::vector<Axis>& axes, std::uint64_t seed_count);
// The name of a run's files, without the extension. It does not depend on the other choices of the sweep.
std::string run_name(const Choice& choice, std::uint64_t seed);
// A hash of `text`. Passing an earlier result as `previous` hashes a sequence of texts.
std::uint64_t fingerprint(std::string_view text, std::uint64_t previous = 0);

}  // namespace verbatim::study
