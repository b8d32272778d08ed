#include "emu/check/state/shadow_memory.hpp"

#include <limits>
#include <ranges>

namespace verbatim::check {

std::span<Span> SpanList::search(ByteRange bytes) {
  const auto first =
      std::ranges::partition_point(spans_, [&](const Span& span) { return span.end <= bytes.begin; });
  const auto end =
      std::find_if(first, spans_.end(), [&](const Span& span) { return span.begin >= bytes.end; });
  return {first, end};
}

void SpanList::erase(ByteRange bytes) {
  const std::span<Span> overlaps = overlapping(bytes);
  if (overlaps.empty()) return;
  auto first = spans_.begin() + (overlaps.data() - spans_.data());
  auto end = first + std::ssize(overlaps);
  const bool splits_a_span = first->begin < bytes.begin && first->end > bytes.end;
  if (splits_a_span) {
    Span tail = *first;
    tail.begin = static_cast<std::uint16_t>(bytes.end);
    first->end = static_cast<std::uint16_t>(bytes.begin);
    spans_.insert(end, std::move(tail));
    return;
  }
  if (first->begin < bytes.begin) {
    first->end = static_cast<std::uint16_t>(bytes.begin);
    ++first;
  }
  if (first != end && std::prev(end)->end > bytes.end) {
    --end;
    end->begin = static_cast<std::uint16_t>(bytes.end);
  }
  spans_.erase(first, end);
}

void SpanList::assign(Span span) {
  if (empty() || spans_.back().end <= span.begin) {
    spans_.push_back(std::move(span));
    return;
  }
  const ByteRange bytes{span.begin, span.end};
  const std::span<Span> overlaps = overlapping(bytes);
  if (overlaps.size() == 1 && overlaps[0].begin == span.begin && overlaps[0].end == span.end) {
    overlaps[0] = std::move(span);
    return;
  }
  erase(bytes);
  const auto position = std::ranges::upper_bound(spans_, span.begin, {}, &Span::begin);
  spans_.insert(position, std::move(span));
}

void ShadowPage::record_access(ByteRange bytes, AccessRecord record, unsigned bytes_per_thread) {
  // A sector has one record. If a new access leaves some of the old record's bytes untouched, the old record
  // moves to `evicted_`. The limit on those is arbitrary. Forgetting a record can hide a finding, but never
  // cause a false one.
  constexpr std::size_t kMaxEvictedRecords = 8;
  if (record.line_id == Site::kCopyEngine && bytes.size() == kBytes) {
    whole_page_access_ = record;
    sectors_.reset();
    evicted_.clear();
    return;
  }
  if (!sectors_) sectors_ = std::make_unique<Sectors>();
  const unsigned first_thread = record.thread;
  for (unsigned sector = bytes.begin / kSectorBytes; sector * kSectorBytes < bytes.end; ++sector) {
    AccessRecord& previous = (*sectors_)[sector];
    record.byte_mask = sector_mask(sector, bytes);
    if (previous.is_mergeable_with(record)) {
      previous.byte_mask |= record.byte_mask;
      continue;
    }
    previous.byte_mask &= ~record.byte_mask;
    if (previous.byte_mask != 0) {
      if (evicted_.size() == kMaxEvictedRecords) evicted_.erase(evicted_.begin());
      evicted_.push_back({sector, previous});
    }
    const unsigned offset_in_access = std::max(sector * kSectorBytes, bytes.begin) - bytes.begin;
    record.thread = (first_thread + offset_in_access / bytes_per_thread) % (1U << AccessRecord::kThreadBits);
    previous = record;
  }
}

void ShadowPage::compact_accesses() {
  if (!sectors_ || !evicted_.empty()) return;
  const AccessRecord first = sectors_->front();
  const auto is_full_and_like_first = [&](const AccessRecord& record) {
    return record.byte_mask == UINT32_MAX && record.is_mergeable_with(first);
  };
  if (!std::ranges::all_of(*sectors_, is_full_and_like_first)) return;
  whole_page_access_ = first;
  sectors_.reset();
}

const AccessRecord* ShadowPage::find_last_store(unsigned offset) const {
  const unsigned sector = offset / kSectorBytes;
  const std::uint32_t byte_bit = 1U << (offset % kSectorBytes);
  const auto stores_to_byte = [&](const AccessRecord& record) {
    return record.is_write != 0 && (record.byte_mask & byte_bit) != 0;
  };
  if (sectors_ && stores_to_byte((*sectors_)[sector])) return &(*sectors_)[sector];
  for (const EvictedRecord& evicted : evicted_ | std::views::reverse) {
    if (evicted.sector == sector && stores_to_byte(evicted.record)) return &evicted.record;
  }
  return whole_page_access_.is_write != 0 ? &whole_page_access_ : nullptr;
}

ShadowMemory::CopiedPages* ShadowMemory::find_copy(PageNumber number) {
  const auto next = copies_.upper_bound(number);
  if (next == copies_.begin()) return nullptr;
  CopiedPages& copy = std::prev(next)->second;
  return copy.end > number ? &copy : nullptr;
}

ShadowPage* ShadowMemory::find_page_uncached(PageNumber number, MissingPages missing) {
  auto found = pages_.find(number);
  if (found == pages_.end()) {
    if (missing == MissingPages::kSkip) return nullptr;
    found = pages_.try_emplace(number).first;
    if (const CopiedPages* copy = find_copy(number)) {
      found->second.last_accessor = copy->process;
      found->second.record_access({0, ShadowPage::kBytes}, copy->record, ShadowPage::kBytes);
    }
  }
  cache_entry(number) = {number, &found->second};
  return &found->second;
}

void ShadowMemory::erase_copies(PageNumber begin, PageNumber end) {
  // A copy that crosses either boundary is first split in two there.
  for (const PageNumber boundary : {begin, end}) {
    CopiedPages* const copy = find_copy(boundary);
    if (copy == nullptr) continue;
    const bool was_split = copies_.try_emplace(boundary, *copy).second;
    if (was_split) copy->end = boundary;
  }
  copies_.erase(copies_.lower_bound(begin), copies_.lower_bound(end));
}

void ShadowMemory::record_copy(Location start, std::uint64_t size, Agent process,
                               const AccessRecord& record) {
  const PageNumber first = start / ShadowPage::kBytes;
  const PageNumber last = (start + size - 1) / ShadowPage::kBytes;
  find_page(first, MissingPages::kCreate);
  find_page(last, MissingPages::kCreate);
  if (last <= first + 1) return;
  erase_copies(first + 1, last);
  copies_[first + 1] = {.end = last, .process = process, .record = record};
}

void ShadowMemory::erase(Location start, std::uint64_t size) {
  erase_copies(start / ShadowPage::kBytes, (start + size) / ShadowPage::kBytes);
  for_each_page(start, size, MissingPages::kSkip, [&](const PagePart& part) {
    if (part.bytes.size() == ShadowPage::kBytes) {
      const PageNumber number = (start + part.offset) / ShadowPage::kBytes;
      pages_.erase(number);
      cache_entry(number) = {};
      return;
    }
    part.page.written.erase(part.bytes);
    part.page.sources.erase(part.bytes);
    part.page.extract_accesses(part.bytes, std::numeric_limits<Tick>::max(),
                               [](const AccessRecord& /*record*/) {});
  });
}

}  // namespace verbatim::check
