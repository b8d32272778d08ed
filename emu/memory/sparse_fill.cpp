#include "emu/memory/sparse_fill.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "emu/sim/descriptor.hpp"

namespace verbatim::memory {
namespace {

// A multiple of any page size.
constexpr std::size_t kMinPiece = 256 << 10;
// The kernel lets a process have some 65,000 mappings.
constexpr std::size_t kMaxPieces = 256;

bool map_over(std::span<std::byte> bytes, int file) {
  return mmap(bytes.data(), bytes.size(), PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE | (file < 0 ? MAP_ANONYMOUS : 0), file,
              0) != MAP_FAILED;
}

// All pieces are copy-on-write views of one file. Returns how many bytes they cover.
std::size_t map_pattern(std::span<std::byte> bytes, std::uint32_t pattern) {
  if (pattern == 0) return map_over(bytes, -1) ? bytes.size() : 0;
  const std::size_t piece = std::max(bytes.size() / kMaxPieces / kMinPiece, std::size_t{1}) * kMinPiece;
  const Descriptor file(memfd_create("verbatim-fill", MFD_CLOEXEC));
  const std::vector<std::uint32_t> words(kMinPiece / sizeof pattern, pattern);
  for (std::size_t written = 0; written < piece; written += kMinPiece) {
    if (write(file.get(), words.data(), kMinPiece) != kMinPiece) return 0;
  }
  std::size_t done = 0;
  while (done < bytes.size() &&
         map_over(bytes.subspan(done, std::min(piece, bytes.size() - done)), file.get()))
    done += piece;
  return std::min(done, bytes.size());
}

}  // namespace

void fill_densely(std::span<std::byte> bytes, std::uint32_t pattern) {
  std::size_t done = std::min(bytes.size(), sizeof pattern);
  if (done > 0) std::memcpy(bytes.data(), &pattern, done);
  for (; done < bytes.size(); done *= 2)
    std::memcpy(&bytes[done], bytes.data(), std::min(done, bytes.size() - done));
}

void fill_sparsely(std::span<std::byte> bytes, std::uint32_t pattern) {
  if (bytes.size() < 4 * kMinPiece) return fill_densely(bytes, pattern);
  const auto page = static_cast<std::size_t>(getpagesize());
  const std::size_t head = -std::bit_cast<std::uintptr_t>(bytes.data()) % page;
  fill_densely(bytes.first(head), pattern);
  pattern = std::rotr(pattern, static_cast<int>(8 * (head % sizeof pattern)));
  const std::size_t mapped = map_pattern(bytes.subspan(head, (bytes.size() - head) / page * page), pattern);
  fill_densely(bytes.subspan(head + mapped), pattern);
}

}  // namespace verbatim::memory
