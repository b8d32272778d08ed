#include "study/run/setup/heap.hpp"

#include <malloc.h>
#include <sys/mman.h>

#include <cstdlib>

namespace verbatim::study {

// It grows the heap by one block, marks that, and gives it back untouched.
void prefer_huge_pages(std::size_t bytes) {
  constexpr std::size_t kHugePage = 2 << 20;
  constexpr int kUsualMappings = 65536;
  if (bytes < 4 * kHugePage) return;
  mallopt(M_TRIM_THRESHOLD, -1);
  mallopt(M_MMAP_MAX, 0);
  void* const block = std::aligned_alloc(kHugePage, bytes / kHugePage * kHugePage);
  mallopt(M_MMAP_MAX, kUsualMappings);
  if (block != nullptr) madvise(block, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  std::free(block);
}

}  // namespace verbatim::study
