// Parses and formats sizes, times, rates and other values as users type them: "2MB", "500ns", "400Gbps".
// The parsers throw ValueError. They refuse a spelling that could mean two things, such as "2M", and name
// both meanings in the message.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "emu/sim/units.hpp"
#include "study/input/errors.hpp"
#include "study/input/text/strings.hpp"

namespace verbatim::study {

// Returns bytes. A number with no unit is a count of bytes.
std::uint64_t parse_size(std::string_view text);
Time parse_time(std::string_view text);
Rate parse_rate(std::string_view text);
double parse_watts(std::string_view text);
// The bounds are inclusive.
std::uint64_t parse_integer(std::string_view text, std::uint64_t min = 0, std::uint64_t max = UINT64_MAX);
double parse_number(std::string_view text, double min, double max);
// Accepts a number from 0 to 1, or a percentage.
double parse_probability(std::string_view text);
// Accepts true, false, yes, no, on and off, in any letter case.
bool parse_boolean(std::string_view text);
bool is_boolean(std::string_view text);

// Appends `unit` to a number that has none.
std::string with_default_unit(std::string_view number, std::string_view unit);

// Rounds to the nearest nanosecond, the unit in which workloads count time.
std::uint64_t to_nanoseconds(Time time);

// These round to four or five digits, for reports and messages.
std::string format_size(double bytes);
std::string format_time(Time time);
// These lose no precision, so that the parsers read the same value back.
std::string format_exact(Time time);
std::string format_exact(Rate rate);
std::string format_exact_size(std::uint64_t bytes);

}  // namespace verbatim::study
