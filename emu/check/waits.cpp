#include "emu/check/waits.hpp"

#include <endian.h>
#include <fmt/core.h>

namespace verbatim::check {
namespace {

std::optional<Word> as_cqe(const Queue& queue, std::uint32_t number, memory::Address address) {
  const nic::CompletionQueue& cq = queue.qp->nic().cq(number);
  const nic::CqSpec& spec = cq.spec();
  if (address - spec.ring >= std::uint64_t{spec.collapsed ? 1 : spec.entries} * spec.cqe_size)
    return std::nullopt;
  std::string text = spec.collapsed
                         ? fmt::format("collapsed CQ {:#x}", number)
                         : fmt::format("slot {} of CQ {:#x}", (address - spec.ring) / spec.cqe_size, number);
  text += fmt::format(", of QP {:#x}. The NIC has written {} CQE(s) to it", queue.number, cq.produced());
  if (queue.last)
    text += fmt::format(", has been told of the WQEs before {}, and is done with those before {}",
                        queue.announced.value(), queue.qp->oldest_unfinished().value());
  return Word{text, {}, true};
}

// Those connected to one of its QPs.
std::set<std::uint32_t> peers_of(Ledger& ledger, const Process& process) {
  std::set<std::uint32_t> ranks;
  for (const Queue* queue : process.queues) {
    const Queue* peer = queue->qp != nullptr ? ledger.peer_of(*queue->qp) : nullptr;
    if (peer != nullptr && peer->process != &process) ranks.insert(peer->process->rank);
  }
  return ranks;
}

std::string unpolled(const Queue& queue, std::uint32_t number) {
  const nic::CompletionQueue& cq = queue.qp->nic().cq(number);
  std::uint32_t record = 0;
  if (!cq.spec().notifies || !cq.space()->load(cq.spec().doorbell_record, record)) return "";
  const std::uint32_t left = (cq.produced() - be32toh(record)) & 0xffffff;
  if (left == 0) return "";
  return fmt::format(
      "CQ {:#x} holds {} CQE(s) that nobody has polled. An event comes once for each arming: arm again, and "
      "poll until the CQ is empty before sleeping",
      number, left);
}

}  // namespace

Word identify(Ledger& ledger, const memory::AddressSpace& space, memory::Address address) {
  if (gpu::window_of(address) == gpu::Window::kShared) return {"its block's shared memory", {}};
  const Process* process = ledger.find(space);
  if (process == nullptr) return {};
  for (const Queue* queue : process->queues) {
    if (queue->qp == nullptr) continue;
    const nic::QpSpec& spec = queue->qp->spec();
    if (auto word = spec.send_blocks > 0 ? as_cqe(*queue, spec.send_cq, address) : std::nullopt) return *word;
    if (auto word = spec.receives() ? as_cqe(*queue, spec.receive_cq, address) : std::nullopt) {
      if (const Queue* peer = ledger.peer_of(*queue->qp)) word->writers = {peer->process->rank};
      return *word;
    }
    if (address - spec.doorbell_record < 8)
      return {fmt::format("the doorbell record of QP {:#x}", queue->number), {}};
  }
  const bool registered = std::ranges::any_of(process->queues, [&](const Queue* queue) {
    return queue->qp != nullptr && queue->qp->nic().keys().exposes(space, address);
  });
  Word word{registered ? "a word that peers may write, and none has" : "a word that no NIC may write",
            registered ? peers_of(ledger, *process) : std::set<std::uint32_t>{}};
  ledger.shadow.for_each_page(
      Ledger::locate(*process, address), 1, true,
      [&](Page& page, unsigned first, unsigned end, std::uint64_t /*done*/) {
        const std::span<Spans::Span> spans = page.written.overlapping(first, end);
        if (!spans.empty() && spans[0].message) {
          word = {"a signal, last written by " + ledger.describe(*spans[0].message),
                  {spans[0].message->site.rank}};
        } else if (const Touch* touch = page.last_store(first)) {
          word.text =
              fmt::format("a word{}, last stored by {}", registered ? " that peers may write" : "",
                          ledger.sites.describe({touch->line, touch->thread, touch->block, process->rank}));
        }
      });
  return word;
}

std::vector<Stoppage> find_stoppages(Ledger& ledger, bool hung) {
  std::multimap<Time, Stoppage> ranked;
  constexpr Time kNeverLeft = kNever - 2ns;
  constexpr Time kNoCqe = kNever - 1ns;
  for (const Queue& queue : ledger.queues()) {
    const std::uint32_t rank = queue.process->rank;
    if (const auto& failure = queue.failure) {
      ranked.emplace(
          failure->time,
          Stoppage{rank,
                   fmt::format(
                       "{} completed with {}, and that QP does nothing more. A wait must end on an error CQE",
                       failure->message ? ledger.describe(*failure->message) + ","
                                        : fmt::format("a receive of QP {:#x}", queue.number),
                       name(failure->completion.syndrome)),
                   hung || queue.qp != nullptr});
    }
    if (!queue.abandoned.empty()) {
      ranked.emplace(
          queue.ended_at,
          Stoppage{rank,
                   queue.abandoned + ", had not arrived when its QP was destroyed, and nothing sends a lost "
                                     "packet again after that. Wait for its completion first",
                   false, queue.peer_rank});
    }
    if (queue.qp == nullptr || queue.failure) continue;
    const nic::QpSpec& spec = queue.qp->spec();
    const std::optional<Site> writer =
        queue.slots.empty() ? std::nullopt
                            : queue.slots[queue.announced.value() & (queue.slots.size() - 1)].writer;
    if (writer) {
      ranked.emplace(
          kNeverLeft,
          Stoppage{rank,
                   fmt::format("WQE {} of QP {:#x} was written by {}, but the doorbell record never came to "
                               "cover it. Write the record and ring, or see that the proxy is told",
                               queue.announced.value(), queue.number, ledger.sites.describe(*writer)),
                   true});
    } else if (queue.last && queue.qp->has_work_in_flight() && is_send(queue.last->opcode)) {
      ranked.emplace(kNoCqe, Stoppage{rank,
                                      ledger.describe(*queue.last) +
                                          ", has not completed. A send waits until its peer posts a receive",
                                      false});
    } else if (queue.last && !queue.last->signaled && !queue.qp->has_work_in_flight()) {
      ranked.emplace(
          kNoCqe, Stoppage{rank,
                           ledger.describe(*queue.last) + ", was its queue's last and asked for no CQE, so "
                                                          "none will come. Signal the WQE that is waited for",
                           false});
    }
    for (const std::uint32_t cq :
         std::set{spec.send_blocks > 0 ? spec.send_cq : 0, spec.receives() ? spec.receive_cq : 0}) {
      if (std::string text = cq != 0 ? unpolled(queue, cq) : ""; !text.empty())
        ranked.emplace(kNoCqe, Stoppage{rank, std::move(text), false});
    }
  }
  std::vector<Stoppage> stoppages;
  for (auto& [order, stoppage] : ranked) stoppages.push_back(std::move(stoppage));
  return stoppages;
}

}  // namespace verbatim::check
