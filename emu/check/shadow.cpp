#include "emu/check/shadow.hpp"

#include <ranges>

namespace verbatim::check {

std::span<Spans::Span> Spans::search(unsigned first, unsigned end) {
  const auto from = std::ranges::partition_point(spans_, [&](const Span& span) { return span.end <= first; });
  return {from, std::find_if(from, spans_.end(), [&](const Span& span) { return span.first >= end; })};
}

void Spans::erase(unsigned first, unsigned end) {
  const std::span<Span> hit = overlapping(first, end);
  if (hit.empty()) return;
  auto from = spans_.begin() + (hit.data() - spans_.data());
  auto to = from + static_cast<std::ptrdiff_t>(hit.size());
  if (from->first < first && from->end > end) {
    Span tail = *from;
    tail.first = static_cast<std::uint16_t>(end);
    from->end = static_cast<std::uint16_t>(first);
    spans_.insert(to, std::move(tail));
    return;
  }
  if (from->first < first) (from++)->end = static_cast<std::uint16_t>(first);
  if (from != to && std::prev(to)->end > end) (--to)->first = static_cast<std::uint16_t>(end);
  spans_.erase(from, to);
}

void Spans::put(Span span) {
  if (empty() || spans_.back().end <= span.first) return spans_.push_back(std::move(span));
  if (const std::span<Span> hit = overlapping(span.first, span.end);
      hit.size() == 1 && hit[0].first == span.first && hit[0].end == span.end) {
    hit[0] = std::move(span);
    return;
  }
  erase(span.first, span.end);
  const auto place = std::ranges::upper_bound(spans_, span.first, {}, &Span::first);
  spans_.insert(place, std::move(span));
}

void Page::touch(unsigned first, unsigned end, Touch touch, unsigned stride) {
  constexpr std::size_t kMostDisplaced = 8;
  if (touch.line == Site::kCopyEngine && end - first == kBytes) {
    whole_ = touch;
    touches_.reset();
    displaced_.clear();
    return;
  }
  if (!touches_) touches_ = std::make_unique<decltype(touches_)::element_type>();
  const unsigned thread = touch.thread;
  for (unsigned index = first / Touch::kBytes; index * Touch::kBytes < end; ++index) {
    Touch& last = (*touches_)[index];
    touch.bytes = bytes_of(index, first, end);
    if (last.line == touch.line && last.tick == touch.tick && last.write == touch.write) {
      last.bytes |= touch.bytes;
      continue;
    }
    last.bytes &= ~touch.bytes;
    if (last.bytes != 0) {
      if (displaced_.size() == kMostDisplaced) displaced_.erase(displaced_.begin());
      displaced_.emplace_back(index, last);
    }
    touch.thread = (thread + (std::max(index * Touch::kBytes, first) - first) / stride) % 1024;
    last = touch;
  }
}

void Page::merge_touches() {
  if (!touches_ || !displaced_.empty()) return;
  const Touch first = touches_->front();
  const auto is_alike = [&](const Touch& touch) {
    return touch.bytes == UINT32_MAX && touch.line == first.line && touch.tick == first.tick &&
           touch.write == first.write;
  };
  if (!std::ranges::all_of(*touches_, is_alike)) return;
  whole_ = first;
  touches_.reset();
}

const Touch* Page::last_store(unsigned offset) const {
  const unsigned index = offset / Touch::kBytes;
  const auto stored = [&](const Touch& touch) {
    return touch.write != 0 && (touch.bytes >> offset % Touch::kBytes & 1) != 0;
  };
  if (touches_ && stored((*touches_)[index])) return &(*touches_)[index];
  for (const auto& [word, touch] : displaced_ | std::views::reverse) {
    if (word == index && stored(touch)) return &touch;
  }
  return whole_.write != 0 ? &whole_ : nullptr;
}

Shadow::Copied* Shadow::copy_over(std::uint64_t number) {
  const auto next = copies_.upper_bound(number);
  return next != copies_.begin() && std::prev(next)->second.end > number ? &std::prev(next)->second : nullptr;
}

Page* Shadow::look_up(std::uint64_t number, bool create) {
  auto found = pages_.find(number);
  if (found == pages_.end()) {
    if (!create) return nullptr;
    found = pages_.try_emplace(number).first;
    if (const Copied* copy = copy_over(number)) {
      found->second.toucher = copy->agent;
      found->second.touch(0, Page::kBytes, copy->touch, Page::kBytes);
    }
  }
  recent(number) = {number, &found->second};
  return &found->second;
}

void Shadow::forget_copies(std::uint64_t first, std::uint64_t end) {
  for (const std::uint64_t edge : {first, end}) {
    Copied* const copy = copy_over(edge);
    if (copy != nullptr && copies_.try_emplace(edge, *copy).second) copy->end = edge;
  }
  copies_.erase(copies_.lower_bound(first), copies_.lower_bound(end));
}

void Shadow::note_copy(Location start, std::uint64_t size, Agent agent, const Touch& touch) {
  const std::uint64_t first = start / Page::kBytes;
  const std::uint64_t last = (start + size - 1) / Page::kBytes;
  find(first, true);
  find(last, true);
  if (last <= first + 1) return;
  forget_copies(first + 1, last);
  copies_[first + 1] = {last, agent, touch};
}

void Shadow::forget(Location start, std::uint64_t size) {
  forget_copies(start / Page::kBytes, (start + size) / Page::kBytes);
  for_each_page(start, size, false, [&](Page& page, unsigned first, unsigned end, std::uint64_t done) {
    if (end - first == Page::kBytes) {
      pages_.erase((start + done) / Page::kBytes);
      recent((start + done) / Page::kBytes) = {};
      return;
    }
    page.written.erase(first, end);
    page.sources.erase(first, end);
    page.take_touches(first, end, UINT32_MAX, [](const Touch& /*touch*/) {});
  });
}

}  // namespace verbatim::check
