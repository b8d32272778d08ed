// The ranks that the `src` and `dst` cells of a table stand for.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>

#include "study/input/formats/flow_files.hpp"
#include "study/input/text/table.hpp"

namespace verbatim::study {

// A cell is a rank's number, or a name of Verbatim's: rank3, host1 or host1.gpu2. Or else all cells have
// other names, such as those of a real cluster, which then stand for the hosts in their natural order.
class FlowEnds {
 public:
  FlowEnds(Table rows, std::array<std::size_t, 2> columns, const FlowFile& file);
  // Throws ValueError.
  std::uint32_t rank(std::string_view cell) const;

 private:
  const FlowFile& file_;
  std::map<std::string, std::uint64_t, std::less<>> hosts_;  // by other names
};

}  // namespace verbatim::study
