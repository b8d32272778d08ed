#pragma once

namespace verbatim::preload {

// Returns a descriptor, or -1 with errno set.
int open_uverbs();
bool is_uverbs(int descriptor);

}  // namespace verbatim::preload
