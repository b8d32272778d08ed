// The points of a sweep: each combination of its axes' values, with each seed.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace verbatim::study {

struct Axis {
  std::string key;
  std::string title;  // the key, made unique
  std::vector<std::string> values;

  // As reports show one: a value that may be a secret has only its number.
  std::string label(std::size_t index) const;
};

// One value of each axis.
struct Choice {
  std::vector<std::string> values;    // as labels
  std::vector<std::string> settings;  // KEY=VALUE

  std::string label() const;
};

// Of flags KEY=A,B. A comma inside brackets or quotes does not separate values. Throws InputError.
std::vector<Axis> parse_axes(const std::vector<std::string>& flags);
// The last axis changes fastest. Throws InputError if they would be too many with so many seeds.
std::vector<Choice> combine(const std::vector<Axis>& axes, std::uint64_t seeds);
// A name for its files, which does not depend on what else is swept.
std::string name_of(const Choice& choice, std::uint64_t seed);
std::uint64_t fingerprint(std::string_view text, std::uint64_t earlier = 0);

}  // namespace verbatim::study
