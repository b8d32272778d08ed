// Works out what each column of a user's table holds, and in which unit, from the column's title and from the
// preamble (the titles and comments above the data). The tables come from spreadsheets and other simulators,
// so many spellings are accepted.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "study/input/text/table_reader.hpp"

namespace verbatim::study {

// What a column holds.
enum class ColumnRole : std::uint8_t {
  kSource,
  kDestination,
  kSize,
  kStart,
  kClass,  // A flow's priority, which scenarios and tables call its `class`.
  kShare,  // The cumulative share in a size distribution.
  kRate,
  kDelay,
  kMeasuredTime,  // A result of an earlier run, such as a flow's completion time.
  kOtherTime,     // A time that Verbatim has no use for, such as a deadline.
  kUnknown,
};

// Whether a flow table uses a column of this role: source, destination, size, start or class.
bool is_flow_column(ColumnRole role);

struct ColumnInfo {
  ColumnRole role;
  // The unit of cells that have none. A known unit is spelled as the parsers of quantity.hpp expect. An
  // unknown one is passed on unchanged, so that the parser refuses it.
  std::string unit{};
};

// The unit of a size that counts packets.
inline constexpr std::string_view kPacketsUnit = "packets";

// Understands titles such as "Start time (us)", "size_bytes" and "srcRank".
ColumnInfo parse_column_title(std::string_view title);

// Returns the unit in the title of a column whose role is already known from its position, or an empty
// string.
std::string find_unit_in_title(std::string_view title, ColumnRole role);

// Returns the unit that a line such as "# sizes in KB" declares for a role, or an empty string. Throws
// ValueError if a line mentions a unit other than `usual_unit` but may be about something else.
std::string find_unit_in_preamble(std::string_view preamble, ColumnRole role,
                                  std::string_view usual_unit = {});

// Where spaces separate the cells, "size (KB)" is read as two cells. This function joins them again.
Cells attach_units_to_titles(Cells titles, char separator);

}  // namespace verbatim::study
