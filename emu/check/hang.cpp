#include "emu/check/hang.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "emu/check/explain.hpp"
#include "emu/check/waits.hpp"

namespace verbatim::check {
namespace {

constexpr std::size_t kMostLines = 24;
constexpr std::size_t kMostWords = 4;

// Warps that wait at one place become one entry, and those that poll come before those that wait for them.
std::vector<gpu::StuckThreads> fold(const std::vector<gpu::StuckThreads>& groups) {
  std::vector<gpu::StuckThreads> folded;
  std::map<std::string, std::size_t> places;
  for (const gpu::StuckThreads& group : groups) {
    std::string key = group.first.kernel;
    for (const gpu::SourceLine& line : group.first.source) key += fmt::format(" {}:{}", line.file, line.line);
    if (const auto [entry, added] = places.try_emplace(key, folded.size()); added) {
      folded.push_back(group);
    } else {
      folded[entry->second].count += group.count;
    }
  }
  std::ranges::stable_sort(folded, {}, &gpu::StuckThreads::at_barrier);
  return folded;
}

class Story {
 public:
  Story(const std::vector<Waiting>& ranks, Ledger* ledger, bool hung) : ledger_(ledger), hung_(hung) {
    for (const Waiting& rank : ranks) add(rank);
  }

  // From a rank that waits to the one that it waits for, and on. Where several could end a wait, one that has
  // stopped waiting itself is the likeliest to have failed to.
  std::vector<std::uint32_t> chain(std::uint32_t rank) const {
    std::vector<std::uint32_t> ranks{rank};
    while (waits(rank) && std::ranges::count(ranks, rank) == 1 && !awaited_.at(rank).empty()) {
      const std::set<std::uint32_t>& writers = awaited_.at(rank);
      const auto idle = std::ranges::find_if(writers, [&](std::uint32_t other) { return !waits(other); });
      if (idle == writers.end() && writers.size() > 1) break;
      ranks.push_back(rank = idle != writers.end() ? *idle : *writers.begin());
    }
    return ranks;
  }
  bool waits(std::uint32_t rank) const { return awaited_.contains(rank); }
  bool awaits_cqe(std::uint32_t rank) const { return await_cqes_.contains(rank); }
  void place(Finding& finding, std::uint32_t rank) const {
    finding.rank = rank;
    if (const auto found = places_.find(rank); found != places_.end())
      set_place(finding, rank, found->second);
  }

  Lines lines;

 private:
  void add(const Waiting& rank) {
    awaited_[rank.rank];
    for (const gpu::StuckThreads& threads : fold(rank.gpu_threads)) {
      places_.try_emplace(rank.rank, threads.first);
      const std::string others = threads.count > 1 ? fmt::format(", with {} more,", threads.count - 1) : "";
      const char* verb = threads.words.empty() ? "runs on, and polls nothing" : "polls:";
      lines.push_back(fmt::format("{}: {}{} {}", rank.who, locate(threads.first), others,
                                  threads.at_barrier ? "waits for other threads" : verb));
      for (std::size_t at = 0; at < std::min(threads.words.size(), kMostWords); ++at)
        add(rank.rank, *threads.space, threads.words[at]);
    }
    if (rank.host_polls) {
      lines.push_back(rank.who + ": a host thread polls" +
                      (hung_ ? " for something that will not come" : ""));
      await_cqes_.insert(rank.rank);
    }
    if (rank.host_awaits_gpu && rank.gpu_threads.empty())
      lines.push_back(rank.who + ": a host thread waits for work " + (hung_ ? "that cannot start " : "") +
                      "on its GPU");
  }

  void add(std::uint32_t rank, const memory::AddressSpace& space, const gpu::Polled& polled) {
    const Word word = ledger_ != nullptr ? identify(*ledger_, space, polled.address) : Word{};
    const bool shared = gpu::window_of(polled.address) == gpu::Window::kShared;
    std::string text = fmt::format("  {:#x}, which holds {:#x}",
                                   shared ? polled.address & UINT32_MAX : polled.address, polled.value);
    if (polled.awaited)
      text += polled.relation.empty()
                  ? ", and is tested in part"
                  : fmt::format(", and is awaited to be {} {:#x}", polled.relation, *polled.awaited);
    lines.push_back(word.text.empty() ? text : text + ". It is " + word.text);
    awaited_[rank].insert(word.writers.begin(), word.writers.end());
    if (word.is_cqe) await_cqes_.insert(rank);
  }

  Ledger* ledger_;
  bool hung_;
  std::map<std::uint32_t, std::set<std::uint32_t>> awaited_;
  std::set<std::uint32_t> await_cqes_;
  std::map<std::uint32_t, gpu::ThreadPlace> places_;
};

std::vector<Stoppage> find_unrung(const std::vector<const nic::Nic*>& nics) {
  std::vector<Stoppage> found;
  for (const nic::Nic* nic : nics) {
    for (const nic::QueuePair* qp : nic->qps()) {
      if (const std::uint32_t blocks = qp->has_work_in_flight() ? 0 : qp->unannounced_blocks(); blocks > 0)
        found.push_back({qp->spec().space->rank(),
                         fmt::format("the doorbell record of QP {:#x} counts {} WQE block(s) for which no "
                                     "doorbell rang. Ring it after the record",
                                     qp->number(), blocks),
                         true});
    }
  }
  return found;
}

std::string tell_chain(const Story& story, const std::vector<std::uint32_t>& chain) {
  std::string text = fmt::format("rank {}", chain.front());
  for (std::size_t at = 1; at < std::min(chain.size(), kMostLines); ++at)
    text += fmt::format("{} waits for rank {}", at > 1 ? ", which" : "", chain[at]);
  if (!story.waits(chain.back())) return text + ", which has finished or is busy with something else";
  return std::ranges::count(chain, chain.back()) > 1
             ? text + ": a cycle, in which each would send only after it has received"
             : text;
}

// Adds those that may bear on the waits, and returns the rank of the first cause if one is proven. After a
// timeout that takes a state in which correct programs never rest.
std::optional<std::uint32_t> tell_stoppages(Finding& finding, const Story& story,
                                            const std::vector<const nic::Nic*>& nics, Ledger* ledger,
                                            bool hung) {
  std::vector<Stoppage> stoppages =
      ledger != nullptr ? find_stoppages(*ledger, hung) : std::vector<Stoppage>{};
  const std::vector<Stoppage> unrung = find_unrung(nics);
  stoppages.insert(stoppages.end(), unrung.begin(), unrung.end());
  for (Stoppage& stoppage : stoppages) {
    if (stoppage.receiver) stoppage.certain = story.waits(*stoppage.receiver);
  }
  std::ranges::stable_partition(stoppages, &Stoppage::certain);
  std::erase_if(stoppages, [&](const Stoppage& stoppage) {
    return !stoppage.certain && !story.awaits_cqe(stoppage.rank) && (hung || story.waits(stoppage.rank));
  });
  stoppages.resize(std::min(stoppages.size(), kMostWords));
  const bool proven = !stoppages.empty() && (hung || stoppages[0].certain);
  for (const Stoppage& stoppage : stoppages) {
    const char* lead = proven ? "first cause, at " : "this may be harmless, but at ";
    finding.related.push_back(
        fmt::format("{}rank {}: {}", finding.related.empty() ? lead : "", stoppage.rank, stoppage.text));
  }
  return proven ? std::optional(stoppages[0].rank) : std::nullopt;
}

}  // namespace

Finding explain_hang(const std::vector<Waiting>& ranks, const std::vector<const nic::Nic*>& nics,
                     Ledger* ledger, Ending ending) {
  Finding finding{rule::kHang, "nothing more can happen, and these wait:"};
  for (std::size_t at = 0; at < std::min(ranks.size(), kMostLines); ++at)
    finding.message += (at > 0 ? ", " : " ") + ranks[at].who;
  if (ranks.size() > kMostLines) finding.message += fmt::format(" and {} more", ranks.size() - kMostLines);

  const Story story(ranks, ledger, ending == Ending::kHang);
  std::optional<std::uint32_t> cause;
  if (ending == Ending::kTimeoutAtWork) {
    finding.related.emplace_back("the NICs still had work shortly before, so it may only need more time");
  } else {
    cause = tell_stoppages(finding, story, nics, ledger, ending == Ending::kHang);
  }

  std::vector<std::uint32_t> longest;
  for (const Waiting& rank : ranks) {
    if (std::vector<std::uint32_t> chain = story.chain(rank.rank); chain.size() > longest.size())
      longest = std::move(chain);
  }
  if (longest.size() > 1 && ending != Ending::kTimeoutAtWork)
    finding.related.push_back(tell_chain(story, longest));
  // The place is that of the wait nearest to the cause.
  if (!longest.empty() && !story.waits(longest.back())) longest.pop_back();
  if (!longest.empty()) story.place(finding, cause && story.waits(*cause) ? *cause : longest.back());

  const std::size_t shown = std::min(story.lines.size(), 2 * kMostLines);
  finding.related.insert(finding.related.end(), story.lines.begin(),
                         story.lines.begin() + static_cast<std::ptrdiff_t>(shown));
  if (shown < story.lines.size())
    finding.related.push_back(fmt::format("and {} more", story.lines.size() - shown));
  return finding;
}

}  // namespace verbatim::check
