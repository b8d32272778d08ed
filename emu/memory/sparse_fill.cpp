#include "emu/memory/sparse_fill.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "emu/sim/file_descriptor.hpp"

namespace verbatim::memory {
namespace {

// A long fill writes one chunk of the pattern to a file in memory, and maps that file repeatedly. The
// smallest chunk is a multiple of every page size.
constexpr std::size_t kMinChunkBytes = 256 << 10;
// Each chunk is a mapping, and Linux allows a process only about 65,000 of those.
constexpr std::size_t kMaxChunks = 256;
// A shorter fill is simply written, since mapping would save little memory. The exact threshold is arbitrary.
constexpr std::size_t kMinSparseFillBytes = 4 * kMinChunkBytes;
constexpr int kNoFile = -1;

// Replaces the pages with a copy-on-write view of the file, or with zero pages if `file` is kNoFile.
bool remap(std::span<std::byte> bytes, int file) {
  const int flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE | (file == kNoFile ? MAP_ANONYMOUS : 0);
  return mmap(bytes.data(), bytes.size(), PROT_READ | PROT_WRITE, flags, file, /*offset=*/0) != MAP_FAILED;
}

// Writes one chunk of the pattern to a file, and maps that file over each chunk of `bytes`. Returns how many
// bytes were mapped.
std::size_t map_pattern(std::span<std::byte> bytes, std::uint32_t pattern) {
  if (pattern == 0) return remap(bytes, kNoFile) ? bytes.size() : 0;
  const std::size_t chunk_bytes =
      std::max(bytes.size() / kMaxChunks / kMinChunkBytes, std::size_t{1}) * kMinChunkBytes;
  const FileDescriptor file(memfd_create("verbatim-fill", MFD_CLOEXEC));
  const std::vector<std::uint32_t> words(kMinChunkBytes / sizeof pattern, pattern);
  for (std::size_t written = 0; written < chunk_bytes; written += kMinChunkBytes) {
    if (write(file.get(), words.data(), kMinChunkBytes) != kMinChunkBytes) return 0;
  }
  std::size_t mapped = 0;
  while (mapped < bytes.size()) {
    const std::size_t length = std::min(chunk_bytes, bytes.size() - mapped);
    if (!remap(bytes.subspan(mapped, length), file.get())) break;
    mapped += length;
  }
  return mapped;
}

}  // namespace

void fill_densely(std::span<std::byte> bytes, std::uint32_t pattern) {
  std::size_t filled = std::min(bytes.size(), sizeof pattern);
  if (filled > 0) std::memcpy(bytes.data(), &pattern, filled);
  for (; filled < bytes.size(); filled *= 2)
    std::memcpy(&bytes[filled], bytes.data(), std::min(filled, bytes.size() - filled));
}

void fill_sparsely(std::span<std::byte> bytes, std::uint32_t pattern) {
  if (bytes.size() < kMinSparseFillBytes) {
    fill_densely(bytes, pattern);
    return;
  }
  // Only whole pages can be mapped, so the bytes before the first page boundary and after the last are
  // written.
  const auto page_bytes = static_cast<std::size_t>(getpagesize());
  const std::size_t offset_in_page = std::bit_cast<std::uintptr_t>(bytes.data()) % page_bytes;
  const std::size_t head_bytes = (page_bytes - offset_in_page) % page_bytes;
  fill_densely(bytes.first(head_bytes), pattern);
  // The head may end in the middle of the pattern, and the rest must continue from there.
  const std::uint32_t rotated = std::rotr(pattern, static_cast<int>(8 * (head_bytes % sizeof pattern)));
  const std::size_t whole_page_bytes = (bytes.size() - head_bytes) / page_bytes * page_bytes;
  const std::size_t mapped = map_pattern(bytes.subspan(head_bytes, whole_page_bytes), rotated);
  fill_densely(bytes.subspan(head_bytes + mapped), rotated);
}

}  // namespace verbatim::memory
