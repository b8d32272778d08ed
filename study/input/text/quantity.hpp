// Values as users type them. Where a spelling could mean two things, it is refused and both are named.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "emu/sim/units.hpp"

namespace verbatim::study {

// Whoever catches it knows the place.
class ValueError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

std::uint64_t parse_size(std::string_view text);
Time parse_time(std::string_view text);
// Rounded, as plans count time.
std::uint64_t to_nanoseconds(Time time);
Rate parse_rate(std::string_view text);
// In watts.
double parse_power(std::string_view text);
std::uint64_t parse_integer(std::string_view text, std::uint64_t least = 0, std::uint64_t most = UINT64_MAX);
double parse_number(std::string_view text, double least, double most);
// From 0 to 1, or a percentage.
double parse_probability(std::string_view text);
bool parse_boolean(std::string_view text);
bool is_boolean(std::string_view text);

// To about four figures, for people.
std::string show_size(double bytes);
std::string show_time(Time time);
// Exactly, for files.
std::string exact(Time time);
std::string exact(Rate rate);

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
// In any letter case.
bool same_word(std::string_view a, std::string_view b);

}  // namespace verbatim::study
