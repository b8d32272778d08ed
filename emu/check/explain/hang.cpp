#include "emu/check/explain/hang.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "emu/check/explain/errors.hpp"
#include "emu/check/explain/hang_causes.hpp"
#include "emu/check/explain/polled_words.hpp"

namespace verbatim::check {
namespace {

// These limits keep the report of a large run short enough to read.
constexpr std::size_t kMaxListedRanks = 24;
constexpr std::size_t kMaxWaitLines = 48;
constexpr std::size_t kMaxListedWords = 4;  // for each group of threads
constexpr std::size_t kMaxListedCauses = 4;

// Merges the warps that wait at the same source line. Threads that poll come first, since the threads at a
// barrier are only waiting for them.
std::vector<gpu::StuckThreads> merge_by_source_line(const std::vector<gpu::StuckThreads>& warps) {
  std::vector<gpu::StuckThreads> groups;
  std::map<std::string, std::size_t> group_indexes;
  for (const gpu::StuckThreads& warp : warps) {
    std::string key = warp.first_thread.kernel;
    for (const gpu::SourceLine& line : warp.first_thread.source_lines)
      key += fmt::format(" {}:{}", line.file, line.line);
    const auto [entry, is_new] = group_indexes.try_emplace(key, groups.size());
    if (is_new) {
      groups.push_back(warp);
    } else {
      groups[entry->second].thread_count += warp.thread_count;
    }
  }
  std::ranges::stable_sort(groups, {}, &gpu::StuckThreads::is_at_barrier);
  return groups;
}

std::string describe_stuck_threads(const gpu::StuckThreads& threads) {
  std::string text = describe_thread(threads.first_thread);
  if (threads.thread_count > 1)
    text += fmt::format(", along with {} more thread(s),", threads.thread_count - 1);
  if (threads.is_at_barrier) return text + " waits for other threads";
  return text + (threads.polled_words.empty() ? " is still running, and polls no memory" : " polls:");
}

std::string describe_polled_value(const gpu::PolledWord& polled) {
  // An address in shared memory is shown as the offset in the block's window, which is its low 32 bits.
  const bool is_shared = gpu::window_of(polled.address) == gpu::Window::kShared;
  std::string text = fmt::format("{:#x}, which holds {:#x}",
                                 is_shared ? polled.address & UINT32_MAX : polled.address, polled.value);
  if (!polled.awaited_value) return text;
  if (polled.relation.empty()) return text + "; the loop tests only some of its bits";
  return text + fmt::format("; the loop waits until it is {} {:#x}", polled.relation, *polled.awaited_value);
}

// Which ranks wait for which others, with a line of text for each wait.
class WaitGraph {
 public:
  WaitGraph(const std::vector<WaitingRank>& ranks, Ledger* ledger, bool has_hung)
      : ledger_(ledger), has_hung_(has_hung) {
    for (const WaitingRank& waiting : ranks) add_rank(waiting);
  }

  // Returns `rank`, then the rank that it waits for, and so on. The chain ends at a rank that is not waiting,
  // at a repeated rank, or where the next rank is unclear.
  std::vector<std::uint32_t> chain_from(std::uint32_t rank) const {
    std::vector<std::uint32_t> chain{rank};
    while (is_waiting(chain.back()) && std::ranges::count(chain, chain.back()) == 1) {
      const std::optional<std::uint32_t> next = likeliest_awaited_rank(chain.back());
      if (!next) break;
      chain.push_back(*next);
    }
    return chain;
  }
  bool is_waiting(std::uint32_t rank) const { return awaited_ranks_.contains(rank); }
  bool may_await_cqe(std::uint32_t rank) const { return ranks_awaiting_cqes_.contains(rank); }
  const std::vector<std::string>& lines() const { return lines_; }
  // Points the finding at the rank's first stuck GPU thread, or just at the rank if it has none.
  void point_at(Finding& finding, std::uint32_t rank) const {
    finding.rank = rank;
    if (const auto found = first_threads_.find(rank); found != first_threads_.end())
      set_location(finding, rank, found->second);
  }

 private:
  // If several ranks could end the wait, one that is not waiting itself is the likeliest culprit, since
  // nothing held it back.
  std::optional<std::uint32_t> likeliest_awaited_rank(std::uint32_t rank) const {
    const std::set<std::uint32_t>& writers = awaited_ranks_.at(rank);
    for (const std::uint32_t writer : writers) {
      if (!is_waiting(writer)) return writer;
    }
    if (writers.size() == 1) return *writers.begin();
    return std::nullopt;
  }

  void add_rank(const WaitingRank& waiting) {
    awaited_ranks_.try_emplace(waiting.rank);
    for (const gpu::StuckThreads& threads : merge_by_source_line(waiting.gpu_threads)) {
      first_threads_.try_emplace(waiting.rank, threads.first_thread);
      lines_.push_back(waiting.name + ": " + describe_stuck_threads(threads));
      for (std::size_t index = 0; index < std::min(threads.polled_words.size(), kMaxListedWords); ++index)
        add_polled_word(waiting.rank, *threads.space, threads.polled_words[index]);
    }
    if (waiting.is_host_polling) {
      lines_.push_back(waiting.name + ": a host thread polls" +
                       (has_hung_ ? " for something that will not come" : ""));
      ranks_awaiting_cqes_.insert(waiting.rank);
    }
    if (waiting.is_host_waiting_for_gpu && waiting.gpu_threads.empty()) {
      lines_.push_back(waiting.name + ": a host thread waits for work " +
                       (has_hung_ ? "that cannot start " : "") + "on its GPU");
    }
  }

  void add_polled_word(std::uint32_t rank, const memory::AddressSpace& space, const gpu::PolledWord& polled) {
    const PolledWord word =
        ledger_ != nullptr ? identify_polled_word(*ledger_, space, polled.address) : PolledWord{};
    std::string line = "  " + describe_polled_value(polled);
    if (!word.description.empty()) line += ". The address is " + word.description;
    lines_.push_back(std::move(line));
    awaited_ranks_[rank].insert(word.writer_ranks.begin(), word.writer_ranks.end());
    if (word.is_cqe) ranks_awaiting_cqes_.insert(rank);
  }

  Ledger* ledger_;
  bool has_hung_;
  std::vector<std::string> lines_;
  std::map<std::uint32_t, std::set<std::uint32_t>> awaited_ranks_;  // has an entry for every waiting rank
  std::set<std::uint32_t> ranks_awaiting_cqes_;
  std::map<std::uint32_t, gpu::ThreadLocation> first_threads_;
};

std::string list_waiting_ranks(const std::vector<WaitingRank>& ranks) {
  std::string text;
  for (std::size_t index = 0; index < std::min(ranks.size(), kMaxListedRanks); ++index)
    text += (index > 0 ? ", " : " ") + ranks[index].name;
  if (ranks.size() > kMaxListedRanks) text += fmt::format(" and {} more", ranks.size() - kMaxListedRanks);
  return text;
}

std::vector<std::uint32_t> find_longest_chain(const WaitGraph& graph, const std::vector<WaitingRank>& ranks) {
  std::vector<std::uint32_t> longest;
  for (const WaitingRank& waiting : ranks) {
    std::vector<std::uint32_t> chain = graph.chain_from(waiting.rank);
    if (chain.size() > longest.size()) longest = std::move(chain);
  }
  return longest;
}

std::string describe_chain(const WaitGraph& graph, const std::vector<std::uint32_t>& chain) {
  std::string text = fmt::format("rank {}", chain.front());
  for (std::size_t index = 1; index < std::min(chain.size(), kMaxListedRanks); ++index)
    text += fmt::format("{} waits for rank {}", index > 1 ? ", which" : "", chain[index]);
  if (!graph.is_waiting(chain.back())) return text + ", which has finished or is busy with something else";
  const bool is_cycle = std::ranges::count(chain, chain.back()) > 1;
  if (is_cycle) text += ". This is a cycle, in which each rank would send only after it has received";
  return text;
}

// Returns the causes that could explain the waits, with the conclusive ones first.
std::vector<HangCause> find_relevant_causes(const WaitGraph& graph, const std::vector<const nic::Nic*>& nics,
                                            Ledger* ledger, bool has_hung) {
  std::vector<HangCause> causes;
  if (ledger != nullptr) causes = find_hang_causes(*ledger, has_hung);
  const std::vector<HangCause> missing_doorbells = find_missing_doorbells(nics);
  causes.insert(causes.end(), missing_doorbells.begin(), missing_doorbells.end());
  for (HangCause& cause : causes) {
    if (cause.receiver_rank) cause.is_conclusive = graph.is_waiting(*cause.receiver_rank);
  }
  std::ranges::stable_partition(causes, &HangCause::is_conclusive);
  // An inconclusive cause is mostly a reason why a CQE is missing, so it is kept only if its rank may be
  // waiting for a CQE.
  std::erase_if(causes, [&](const HangCause& cause) {
    // After a timeout, a rank with no visible wait may still be spinning on a CQ in host code.
    const bool may_wait_unseen = !has_hung && !graph.is_waiting(cause.rank);
    return !cause.is_conclusive && !graph.may_await_cqe(cause.rank) && !may_wait_unseen;
  });
  causes.resize(std::min(causes.size(), kMaxListedCauses));
  return causes;
}

// Adds a line for each cause, and returns the rank of the first cause if that is proven. After a timeout,
// only a conclusive cause counts as proven.
std::optional<std::uint32_t> add_causes(Finding& finding, const std::vector<HangCause>& causes,
                                        bool has_hung) {
  if (causes.empty()) return std::nullopt;
  const bool is_proven = has_hung || causes.front().is_conclusive;
  const char* prefix = is_proven ? "first cause, at " : "this may be harmless, but at ";
  for (const HangCause& cause : causes) {
    finding.related.push_back(fmt::format("{}rank {}: {}", prefix, cause.rank, cause.description));
    prefix = "";
  }
  if (!is_proven) return std::nullopt;
  return causes.front().rank;
}

}  // namespace

Finding explain_hang(const std::vector<WaitingRank>& ranks, const std::vector<const nic::Nic*>& nics,
                     Ledger* ledger, StopReason ending) {
  const bool has_hung = ending == StopReason::kHang;
  Finding finding{.rule = rule::kHang,
                  .message = "nothing more can happen, and these wait:" + list_waiting_ranks(ranks)};
  const WaitGraph graph(ranks, ledger, has_hung);
  std::vector<std::uint32_t> chain = find_longest_chain(graph, ranks);

  std::optional<std::uint32_t> cause_rank;
  if (ending == StopReason::kTimeoutWhileBusy) {
    finding.related.emplace_back(
        "the NICs were still busy shortly before the timeout, so the program may only need more time");
  } else {
    cause_rank = add_causes(finding, find_relevant_causes(graph, nics, ledger, has_hung), has_hung);
    if (chain.size() > 1) finding.related.push_back(describe_chain(graph, chain));
  }

  // The finding's location is the wait that is nearest to the cause: that of the cause's own rank if it is
  // waiting, and otherwise that of the last waiting rank in the chain.
  if (!chain.empty() && !graph.is_waiting(chain.back())) chain.pop_back();
  if (!chain.empty())
    graph.point_at(finding, cause_rank && graph.is_waiting(*cause_rank) ? *cause_rank : chain.back());

  const std::vector<std::string>& lines = graph.lines();
  const std::size_t shown = std::min(lines.size(), kMaxWaitLines);
  std::copy_n(lines.begin(), shown, std::back_inserter(finding.related));
  if (shown < lines.size()) finding.related.push_back(fmt::format("and {} more lines", lines.size() - shown));
  return finding;
}

}  // namespace verbatim::check
