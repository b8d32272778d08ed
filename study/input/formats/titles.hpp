// What the titles of a table's columns say: what each holds, and in which unit.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "study/input/text/table.hpp"

namespace verbatim::study {

enum class Role : std::uint8_t {
  kSource,
  kDestination,
  kSize,
  kStart,
  kClass,
  kShare,
  kRate,
  kDelay,
  kMeasuredTime,  // what became of a flow, such as its end
  kOtherTime,
  kUnknown,
};

struct Title {
  Role role;
  std::string unit;  // of bare numbers, as the parsers of quantity.hpp spell it if they know it
};

// As in "Start time (us)", "size_bytes" and "srcRank".
Title read_title(std::string_view text);
// Between blanks, a unit in brackets is a cell of its own. This gives it back to its title.
Cells join_units(Cells titles, char separator);
// The unit that a comment or a title gives to a role, as "# sizes in KB" does. Empty if none does. Throws
// ValueError if a sentence mentions another than the `usual` one, and may be about something else.
std::string declared_unit(std::string_view heading, Role role, std::string_view usual);
// Of a column whose role is known by its place. It may be one that no parser knows.
std::string unit_in_title(std::string_view text, Role role);

inline constexpr std::string_view kPackets = "packets";

}  // namespace verbatim::study
