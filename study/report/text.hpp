// Text helpers that all kinds of report use.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace verbatim::study {

// The cells of one row of a table.
using Row = std::vector<std::string>;

// Lays out a table for a terminal. `alignment` has one character for each column: '<' aligns the column to
// the left, and '>' to the right.
std::string table(const std::vector<Row>& rows, std::string_view alignment);
// Makes any text safe for XML and HTML, both in an element and in an attribute.
std::string escape_markup(std::string_view text);

}  // namespace verbatim::study
