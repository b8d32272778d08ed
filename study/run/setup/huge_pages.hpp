// Backs the heap with transparent huge pages before a large cluster is built. With ordinary pages, the state
// of a large fabric is far more than the TLB can cover.
#pragma once

#include <cstddef>

namespace verbatim::study {

// Asks that about the next `bytes` of heap allocations use huge pages. This has no effect where Linux or the
// allocator does not allow it.
void prefer_huge_pages(std::size_t bytes);

}  // namespace verbatim::study
