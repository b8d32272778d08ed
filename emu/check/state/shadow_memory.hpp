// The checker's shadow memory. For each byte that both kernels and NICs can reach, it records which message
// wrote the byte, which message will read it, and which GPU thread or CUDA copy last accessed it. A message
// is a posted send WQE (tracked.hpp).
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "emu/check/state/sites.hpp"
#include "emu/check/state/vector_clock.hpp"

namespace verbatim::check {

struct Message;
struct TrackedQp;

// The address of a byte in shadow memory. It is the same for all processes that map the byte. See
// Ledger::location_of.
using Location = std::uint64_t;

// The bytes [begin, end) of a page.
struct ByteRange {
  unsigned begin;
  unsigned end;

  unsigned size() const { return end - begin; }
};

// A part of a page that one message has written or will read.
struct Span {
  Span(ByteRange bytes, std::shared_ptr<Message> owner)
      : begin(static_cast<std::uint16_t>(bytes.begin)),
        end(static_cast<std::uint16_t>(bytes.end)),
        message(std::move(owner)) {}

  std::uint16_t begin;
  std::uint16_t end;
  std::shared_ptr<Message> message;  // null for a CQE, or for a flag that a kernel stored for other processes
  SharedClock extra_clock;           // what a reader of the span learns, in addition to `message`
  Agent synchronized_reader = 0;     // the last process that read the span and joined its clocks
};

// The spans of one page. They never overlap.
class SpanList {
 public:
  bool empty() const { return spans_.empty(); }
  std::span<Span> overlapping(ByteRange bytes) {
    if (empty() || spans_.back().end <= bytes.begin) return {};
    return search(bytes);
  }
  // Removes the bytes from all spans. A span that is only partly covered is trimmed or split.
  void erase(ByteRange bytes);
  // Adds a span in place of whatever covered its bytes.
  void assign(Span span);

 private:
  std::span<Span> search(ByteRange bytes);

  std::vector<Span> spans_;  // sorted by address
};

// The last access by a GPU thread or a CUDA copy to some bytes of a sector, which is an aligned unit of 32
// bytes.
struct AccessRecord {
  static constexpr unsigned kSectorBytes = 32;
  // The line id gets the bits of a 32-bit word that `thread` and `is_write` leave.
  static constexpr unsigned kLineIdBits = 21;
  static constexpr unsigned kThreadBits = 10;  // a block has at most 1,024 threads

  static AccessRecord make(const Site& site, Tick tick, bool is_write) {
    return {.tick = tick,
            .line_id = site.line_id % (1U << kLineIdBits),
            .thread = site.thread % (1U << kThreadBits),
            .is_write = is_write,
            .block = site.block};
  }
  Site site(std::uint32_t rank) const {
    return {.line_id = line_id, .thread = thread, .block = block, .rank = rank};
  }
  // Whether the two records can be merged into one, at the price of naming only one of their threads.
  bool is_mergeable_with(const AccessRecord& other) const {
    return line_id == other.line_id && tick == other.tick && is_write == other.is_write;
  }

  std::uint32_t byte_mask = 0;  // one bit for each byte of the sector
  Tick tick = 0;
  std::uint32_t line_id : kLineIdBits = 0;
  std::uint32_t thread : kThreadBits = 0;
  std::uint32_t is_write : 1 = 0;
  std::uint32_t block = 0;
};

// The shadow of one page of memory.
class ShadowPage {
 public:
  static constexpr unsigned kBytes = 4096;

  // Records an access by consecutive threads, of which `record.thread` is the first. `record.byte_mask` is
  // ignored.
  void record_access(ByteRange bytes, AccessRecord record, unsigned bytes_per_thread);
  // If one source line has accessed the whole page, replaces the sectors' records with that of its first
  // thread.
  void compact_accesses();
  // Removes the records of accesses to `bytes`, and calls `visit` for those that are later than `after`. A
  // record of an access to the whole page is removed for all of its bytes, which can only hide a finding.
  template <class Visit>
  void extract_accesses(ByteRange bytes, Tick after, Visit visit) {
    if (whole_page_access_.tick > after) visit(whole_page_access_);
    whole_page_access_ = {};
    if (!sectors_) return;
    const auto extract = [&](unsigned sector, AccessRecord& record) {
      const std::uint32_t mask = sector_mask(sector, bytes);
      if ((record.byte_mask & mask) != 0 && record.tick > after) visit(record);
      record.byte_mask &= ~mask;
    };
    for (unsigned sector = bytes.begin / kSectorBytes; sector * kSectorBytes < bytes.end; ++sector)
      extract(sector, (*sectors_)[sector]);
    for (EvictedRecord& evicted : evicted_) extract(evicted.sector, evicted.record);
  }
  // Returns the last recorded store to the byte, or null.
  const AccessRecord* find_last_store(unsigned offset) const;

  SpanList written;                // by NICs, or by kernels as flags for other processes
  SpanList sources;                // the source buffers of posted messages
  std::vector<TrackedQp*> queues;  // the QPs whose send ring or doorbell record is in this page
  Agent last_accessor = 0;         // the process to which the access records belong

 private:
  static constexpr unsigned kSectorBytes = AccessRecord::kSectorBytes;
  using Sectors = std::array<AccessRecord, kBytes / kSectorBytes>;
  struct EvictedRecord {
    unsigned sector;
    AccessRecord record;
  };

  // Returns the part of `bytes` that is inside the sector, as a byte mask.
  static std::uint32_t sector_mask(unsigned sector, ByteRange bytes) {
    const unsigned start = sector * kSectorBytes;
    const auto mask_below = [&](unsigned limit) {
      const unsigned count = std::clamp(limit, start, start + kSectorBytes) - start;
      return (std::uint64_t{1} << count) - 1;
    };
    return static_cast<std::uint32_t>(mask_below(bytes.end) & ~mask_below(bytes.begin));
  }

  AccessRecord whole_page_access_;  // saves memory when a long copy or memset covers many pages
  std::unique_ptr<Sectors> sectors_;
  // The last few records that were replaced by an access to other bytes of the same sector.
  std::vector<EvictedRecord> evicted_;
};

// The part of a range of locations that is inside one page.
struct PagePart {
  ShadowPage& page;
  ByteRange bytes;
  std::uint64_t offset;  // from the start of the range to `bytes.begin`
};

// What to do about pages that have no shadow yet.
enum class MissingPages : std::uint8_t { kSkip, kCreate };

// All shadow pages. Each is created when it is first needed.
class ShadowMemory {
 public:
  // Calls `visit(PagePart)` for each page of a range.
  template <class Visit>
  void for_each_page(Location start, std::uint64_t size, MissingPages missing, Visit visit) {
    for (std::uint64_t offset = 0; offset < size;) {
      const auto begin = static_cast<unsigned>((start + offset) % ShadowPage::kBytes);
      const auto end =
          static_cast<unsigned>(std::min<std::uint64_t>(ShadowPage::kBytes, begin + (size - offset)));
      if (ShadowPage* page = find_page((start + offset) / ShadowPage::kBytes, missing))
        visit(PagePart{.page = *page, .bytes = {begin, end}, .offset = offset});
      offset += end - begin;
    }
  }
  // Records a CUDA copy or memset, and creates only its first and last page. A page in between receives the
  // record when it is created, so that a memset of gigabytes takes no memory.
  void record_copy(Location start, std::uint64_t size, Agent process, const AccessRecord& record);
  void erase(Location start, std::uint64_t size);

 private:
  using PageNumber = std::uint64_t;
  // Consecutive pages that one copy or memset has overwritten completely.
  struct CopiedPages {
    PageNumber end;
    Agent process;
    AccessRecord record;
  };
  struct CacheEntry {
    PageNumber number;
    ShadowPage* page;
  };

  CopiedPages* find_copy(PageNumber number);
  void erase_copies(PageNumber begin, PageNumber end);
  ShadowPage* find_page(PageNumber number, MissingPages missing) {
    const CacheEntry& cached = cache_entry(number);
    if (cached.number == number && cached.page != nullptr) return cached.page;
    return find_page_uncached(number, missing);
  }
  ShadowPage* find_page_uncached(PageNumber number, MissingPages missing);
  CacheEntry& cache_entry(PageNumber number) { return cache_[number % cache_.size()]; }

  std::unordered_map<PageNumber, ShadowPage> pages_;
  std::map<PageNumber, CopiedPages> copies_;  // by first page; they never overlap
  std::array<CacheEntry, 256> cache_{};       // direct-mapped, in front of `pages_`
};

}  // namespace verbatim::check
