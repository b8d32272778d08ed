// What has last happened to each byte of memory that both kernels and NICs can reach.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "emu/check/knowledge.hpp"
#include "emu/check/sites.hpp"

namespace verbatim::check {

struct Message;
struct Queue;

// A byte, under one name for all processes that map it.
using Location = std::uint64_t;

// Disjoint parts of a page, each of which a message has written or will read.
class Spans {
 public:
  struct Span {
    std::uint16_t first;
    std::uint16_t end;
    std::shared_ptr<Message> message;  // null for a CQE, or for a flag that a peer GPU stored
    SharedKnowledge tells{};           // to whoever sees it, beyond what the message does
    Agent seen_by = 0;
  };

  bool empty() const { return spans_.empty(); }
  std::span<Span> overlapping(unsigned first, unsigned end) {
    return empty() || spans_.back().end <= first ? std::span<Span>() : search(first, end);
  }
  void erase(unsigned first, unsigned end);
  void put(Span span);

 private:
  std::span<Span> search(unsigned first, unsigned end);

  std::vector<Span> spans_;  // sorted
};

// The last access by a kernel or a copy to some of 32 bytes.
struct Touch {
  static constexpr unsigned kBytes = 32;
  std::uint32_t bytes = 0;  // a set
  Tick tick = 0;
  std::uint32_t line : 21 = 0;
  std::uint32_t thread : 10 = 0;
  std::uint32_t write : 1 = 0;
  std::uint32_t block = 0;
};

class Page {
 public:
  static constexpr unsigned kBytes = 4096;

  // `touch.bytes` is ignored. The threads of an access follow each other at `stride` bytes.
  void touch(unsigned first, unsigned end, Touch touch, unsigned stride);
  // If one line has touched the whole page, keeps only the first of its threads.
  void merge_touches();
  // Calls `visit` for the touches of a range that came after `since`, and forgets all of them.
  template <class Visit>
  void take_touches(unsigned first, unsigned end, Tick since, Visit visit) {
    if (whole_.tick > since) visit(whole_);
    whole_ = {};
    if (!touches_) return;
    const auto take = [&](unsigned index, Touch& touch) {
      const std::uint32_t bytes = bytes_of(index, first, end);
      if ((touch.bytes & bytes) != 0 && touch.tick > since) visit(touch);
      touch.bytes &= ~bytes;
    };
    for (unsigned index = first / Touch::kBytes; index * Touch::kBytes < end; ++index)
      take(index, (*touches_)[index]);
    for (auto& [index, touch] : displaced_) take(index, touch);
  }
  // Null if there is none.
  const Touch* last_store(unsigned offset) const;

  Spans written;
  Spans sources;
  std::vector<Queue*> queues;  // whose send ring or doorbell record lies here
  Agent toucher = 0;

 private:
  static std::uint32_t bytes_of(unsigned index, unsigned first, unsigned end) {
    const auto below = [&](unsigned limit) {
      return (std::uint64_t{1} << (std::clamp(limit, index * Touch::kBytes, (index + 1) * Touch::kBytes) -
                                   index * Touch::kBytes)) -
             1;
    };
    return static_cast<std::uint32_t>(below(end) & ~below(first));
  }

  Touch whole_;  // by a copy or a fill, which may be too long to note piece by piece
  std::unique_ptr<std::array<Touch, kBytes / Touch::kBytes>> touches_;
  std::vector<std::pair<unsigned, Touch>>
      displaced_;  // by an access to other bytes of the 32; only the last few
};

class Shadow {
 public:
  // Calls `visit(page, first, end, done)` for each page of a range; `done` counts the bytes before it. Pages
  // that nothing has happened to are left out, unless `create`.
  template <class Visit>
  void for_each_page(Location start, std::uint64_t size, bool create, Visit visit) {
    for (std::uint64_t done = 0; done < size;) {
      const auto first = static_cast<unsigned>((start + done) % Page::kBytes);
      const auto end = static_cast<unsigned>(std::min<std::uint64_t>(Page::kBytes, first + (size - done)));
      if (Page* page = find((start + done) / Page::kBytes, create)) visit(*page, first, end, done);
      done += end - first;
    }
  }
  // Creates the pages at the two ends of what a copy or a fill has written. Any other learns of it when it is
  // created, so that filling gigabytes takes no memory.
  void note_copy(Location start, std::uint64_t size, Agent agent, const Touch& touch);
  void forget(Location start, std::uint64_t size);

 private:
  struct Copied {
    std::uint64_t end;  // a page's number
    Agent agent;
    Touch touch;
  };

  Copied* copy_over(std::uint64_t number);
  void forget_copies(std::uint64_t first, std::uint64_t end);
  Page* find(std::uint64_t number, bool create) {
    const auto& [known, page] = recent(number);
    return known == number && page != nullptr ? page : look_up(number, create);
  }
  Page* look_up(std::uint64_t number, bool create);
  std::pair<std::uint64_t, Page*>& recent(std::uint64_t number) { return recent_[number % recent_.size()]; }

  std::unordered_map<std::uint64_t, Page> pages_;
  std::map<std::uint64_t, Copied> copies_;  // by first page; disjoint
  std::array<std::pair<std::uint64_t, Page*>, 256> recent_{};
};

}  // namespace verbatim::check
