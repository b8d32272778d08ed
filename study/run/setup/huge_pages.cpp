#include "study/run/setup/huge_pages.hpp"

#include <malloc.h>
#include <sys/mman.h>

#include <cstdlib>

namespace verbatim::study {

// Grows the heap by one block, marks the block for huge pages, and frees it untouched. Later allocations
// reuse the marked addresses.
void prefer_huge_pages(std::size_t bytes) {
  constexpr std::size_t kHugePageBytes = 2 << 20;
  constexpr std::size_t kMinWorthwhileBytes = 4 * kHugePageBytes;
  constexpr int kGlibcDefaultMmapMax = 65536;
  if (bytes < kMinWorthwhileBytes) return;
  const std::size_t block_bytes = bytes / kHugePageBytes * kHugePageBytes;

  mallopt(M_TRIM_THRESHOLD, -1);  // Stops free() from returning the block to Linux.
  mallopt(M_MMAP_MAX, 0);         // Makes the block come from the heap, not from a mapping of its own.
  void* const block = std::aligned_alloc(kHugePageBytes, block_bytes);
  mallopt(M_MMAP_MAX, kGlibcDefaultMmapMax);
  if (block != nullptr) madvise(block, block_bytes, MADV_HUGEPAGE);
  std::free(block);
}

}  // namespace verbatim::study
