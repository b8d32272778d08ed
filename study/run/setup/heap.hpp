#pragma once

#include <cstddef>

namespace verbatim::study {

// Asks for about so much more of the heap in huge pages, where the kernel and the allocator allow it. A large
// fabric's state is far beyond the reach of the TLB.
void prefer_huge_pages(std::size_t bytes);

}  // namespace verbatim::study
