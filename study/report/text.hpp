#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace verbatim::study {

using Row = std::vector<std::string>;

// For a terminal. `alignment` has a < or > for each column.
std::string table(const std::vector<Row>& rows, std::string_view alignment);
// For XML and HTML, in text and in attributes.
std::string escape(std::string_view text);

}  // namespace verbatim::study
