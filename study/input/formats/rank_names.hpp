// Maps the `src` and `dst` cells of a CSV flow table to ranks.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>

#include "study/input/formats/flow_files.hpp"
#include "study/input/text/table_reader.hpp"

namespace verbatim::study {

// A table identifies the ends of its flows in one of two ways:
// - By rank numbers and by Verbatim's own names, such as 3, rank3, host1 and host1.gpu2.
// - By external names only, such as the host names or IP addresses of a real cluster. These names are sorted
//   in natural order (node9 before node10), and stand for host0, host1 and so on.
class RankNames {
 public:
  // Scans the two columns of `rows`. If the table has external names, adds a note on how they are mapped.
  RankNames(TableReader rows, std::array<std::size_t, 2> columns, const FlowFile& file);

  // Throws ValueError.
  std::uint32_t rank_of(std::string_view cell) const;

 private:
  const FlowFile& file_;
  std::map<std::string, std::uint64_t> host_by_external_name_;  // The names are in lower case.
};

}  // namespace verbatim::study
