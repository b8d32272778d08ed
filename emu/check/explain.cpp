#include "emu/check/explain.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace verbatim::check {
namespace {

constexpr std::size_t kMostLines = 24;
constexpr std::size_t kMostWords = 4;

// The outermost line is the programmer's own; the innermost may lie deep in a header.
std::string locate(const gpu::ThreadPlace& place) {
  if (place.source.empty()) return place.kernel;
  const gpu::SourceLine& outer = place.source.back();
  const gpu::SourceLine& inner = place.source.front();
  return fmt::format(
      "block {} thread {} of {} at {}:{}{}", place.block, place.thread, place.kernel, outer.file, outer.line,
      place.source.size() > 1 ? fmt::format(" (inlined from {}:{})", inner.file, inner.line) : "");
}

void set_place(Finding& finding, std::uint32_t rank, const gpu::ThreadPlace& place) {
  finding.rank = rank;
  if (place.source.empty()) return;
  finding.block = place.block;
  finding.thread = place.thread;
  finding.file = place.source.back().file;
  finding.line = place.source.back().line;
}

std::string describe(const gpu::StuckThreads& threads) {
  const std::string others = threads.count > 1 ? fmt::format(", with {} more,", threads.count - 1) : "";
  if (threads.at_barrier) return fmt::format("{}{} waits for other threads", locate(threads.first), others);
  std::string words;
  for (std::size_t at = 0; at < std::min(threads.readings.size(), kMostWords); ++at) {
    words += fmt::format("{} {:#x} (now {:#x})", at > 0 ? "," : "", threads.readings[at].address,
                         threads.readings[at].value);
  }
  if (threads.readings.size() > kMostWords) words += " and other words";
  return fmt::format("{}{} {}", locate(threads.first), others,
                     words.empty() ? "loops for ever" : "polls" + words);
}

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

std::string_view cause_of(nic::Syndrome syndrome) {
  using nic::Syndrome;
  switch (syndrome) {
    case Syndrome::kLocalLength: return "the message is longer than the receive, or than the NIC allows";
    case Syndrome::kLocalQpOperation:
      return "the WQE is malformed, stale, or was overwritten before it completed";
    case Syndrome::kLocalProtection: return "the local key is wrong, or does not cover the range";
    case Syndrome::kWindowBind:
      return "the key is no window of this PD, or is bound already or through another QP";
    case Syndrome::kLocalAccess:
    case Syndrome::kRemoteAccess:
      return "the remote key is wrong, or does not cover the range or the operation";
    case Syndrome::kRemoteInvalidRequest:
      return "the peer's QP withholds that right, its MTU differs, its receive is too short, or an atomic is "
             "misaligned";
    case Syndrome::kRemoteOperation: return "the peer's receive names memory that it cannot write";
    case Syndrome::kRetriesExceeded:
      return "nothing came back: the path is down or lossy, or the peer's QP is not ready or has gone";
    case Syndrome::kRnrRetriesExceeded: return "the peer posted no receive in time";
    default: return "the response did not match the request";
  }
}

}  // namespace

Finding explain_hang(const std::vector<Waiting>& ranks, const std::vector<const nic::Nic*>& nics) {
  std::vector<std::string> lines;
  Finding finding{rule::kHang, {}};
  for (const Waiting& rank : ranks) {
    for (const gpu::StuckThreads& threads : fold(rank.gpu_threads)) {
      if (!finding.rank) set_place(finding, rank.rank, threads.first);
      lines.push_back(fmt::format("{}: {}", rank.who, describe(threads)));
    }
    if (rank.host_polls) lines.push_back(rank.who + ": a host thread polls for something that will not come");
    if (rank.host_awaits_gpu && rank.gpu_threads.empty()) {
      lines.push_back(rank.who + ": a host thread waits for work that cannot start on its GPU");
    }
    if (!finding.rank) finding.rank = rank.rank;
  }
  finding.message = "nothing more can happen, and these wait:";
  for (std::size_t at = 0; at < std::min(ranks.size(), kMostLines); ++at)
    finding.message += (at > 0 ? ", " : " ") + ranks[at].who;
  if (ranks.size() > kMostLines) finding.message += fmt::format(" and {} more", ranks.size() - kMostLines);

  for (const nic::Nic* nic : nics) {
    for (const nic::QueuePair* qp : nic->qps()) {
      if (const std::uint32_t blocks = qp->unannounced_blocks(); blocks > 0) {
        finding.related.push_back(
            fmt::format("rank {}: the doorbell record of QP {:#x} counts {} WQE block(s) for which no "
                        "doorbell rang. Ring it after the record",
                        qp->spec().space->rank(), qp->number(), blocks));
      }
    }
  }
  finding.related.insert(finding.related.end(), lines.begin(), lines.end());
  if (finding.related.size() > kMostLines) {
    const std::size_t more = finding.related.size() - kMostLines;
    finding.related.resize(kMostLines);
    finding.related.push_back(fmt::format("and {} more", more));
  }
  return finding;
}

Finding explain_fault(std::uint32_t rank, const std::string& who, const gpu::ThreadPlace& place,
                      const gpu::Fault& fault) {
  Finding finding{fault.kind == gpu::Fault::Kind::kUnsupported ? rule::kUnsupported : rule::kGpuFault,
                  fmt::format("{}: {}: {}", who, locate(place), fault.message)};
  set_place(finding, rank, place);
  return finding;
}

Finding explain_error(const nic::QueuePair& qp, const nic::Completion& completion) {
  Finding finding{rule::kErrorCompletion,
                  fmt::format("rank {}: {} {} of QP {:#x} completed with {}: {}", qp.spec().space->rank(),
                              completion.of_requester() ? "WQE" : "receive", completion.index.value(),
                              qp.number(), name(completion.syndrome), cause_of(completion.syndrome))};
  finding.rank = qp.spec().space->rank();
  if (const unsigned index = qp.attributes().path.gid_index;
      !qp.is_connectionless() && !qp.nic().gids().at(index))
    finding.related.push_back(fmt::format(
        "its source GID has left index {} of the port's table. Look it up again before connecting again",
        index));
  return finding;
}

std::string explain_drops(std::uint64_t count, const std::string& node, fabric::DropReason reason) {
  constexpr std::array<std::string_view, 8> kReasons{
      "its buffer was full",
      "its link was down",
      "its link loses packets",
      "no route led on from there",
      "it was larger than that port's MTU. Give both ends the smaller of their MTUs",
      "its link corrupts packets",
      "the routes form a loop",
      "the PFC watchdog emptied its queue"};
  return fmt::format("{} of its packets were dropped, the last at {}, because {}", count, node,
                     kReasons.at(static_cast<std::size_t>(reason)));
}

}  // namespace verbatim::check
