#pragma once

#include <optional>

namespace verbatim::preload {

// As `open` does for /dev/infiniband/uverbs<number>.
int open_uverbs(unsigned number);
// Of a descriptor that came from there.
std::optional<unsigned> uverbs_number(int descriptor);

}  // namespace verbatim::preload
