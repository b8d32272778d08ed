#include "emu/check/explain/polled_words.hpp"

#include <fmt/core.h>

namespace verbatim::check {
namespace {

constexpr std::uint64_t kDoorbellRecordBytes = 8;

// Returns nothing if the address is outside the CQ's ring.
std::optional<PolledWord> identify_cqe(const TrackedQp& queue, std::uint32_t cq_number,
                                       memory::Address address) {
  const nic::CompletionQueue& cq = queue.qp->nic().cq(cq_number);
  const nic::CqSpec& spec = cq.spec();
  const std::uint64_t slot_count = spec.collapsed ? 1 : spec.entries;
  // For an address below the ring, the offset wraps around and so fails the test too.
  const std::uint64_t offset = address - spec.ring;
  if (offset >= slot_count * spec.cqe_size) return std::nullopt;
  std::string text = spec.collapsed ? fmt::format("collapsed CQ {:#x}", cq_number)
                                    : fmt::format("slot {} of CQ {:#x}", offset / spec.cqe_size, cq_number);
  text += fmt::format(", which serves QP {:#x}. The NIC has written {} CQE(s) to the CQ", queue.number,
                      cq.produced());
  if (queue.last_message) {
    text +=
        fmt::format(". The WQEs before index {} have been posted, and those before index {} have finished",
                    queue.posted_end.value(), queue.qp->oldest_unfinished().value());
  }
  return PolledWord{.description = text, .is_cqe = true};
}

// Returns nothing if the address is outside the QP's CQs and doorbell record.
std::optional<PolledWord> identify_queue_word(const Ledger& ledger, const TrackedQp& queue,
                                              memory::Address address) {
  const nic::QpSpec& spec = queue.qp->spec();
  if (spec.send_blocks > 0) {
    if (auto word = identify_cqe(queue, spec.send_cq, address)) return word;
  }
  if (spec.can_receive()) {
    if (auto word = identify_cqe(queue, spec.receive_cq, address)) {
      if (const TrackedQp* peer = ledger.peer_of(*queue.qp)) word->writer_ranks = {peer->process->rank};
      return word;
    }
  }
  if (address >= spec.doorbell_record && address < spec.doorbell_record + kDoorbellRecordBytes)
    return PolledWord{.description = fmt::format("the doorbell record of QP {:#x}", queue.number)};
  return std::nullopt;
}

std::set<std::uint32_t> connected_ranks(const Ledger& ledger, const TrackedProcess& process) {
  std::set<std::uint32_t> ranks;
  for (const TrackedQp* queue : process.queues) {
    const TrackedQp* peer = queue->qp != nullptr ? ledger.peer_of(*queue->qp) : nullptr;
    if (peer != nullptr && peer->process != &process) ranks.insert(peer->process->rank);
  }
  return ranks;
}

PolledWord identify_data_word(Ledger& ledger, const TrackedProcess& process, memory::Address address) {
  const bool is_remotely_writable = std::ranges::any_of(process.queues, [&](const TrackedQp* queue) {
    return queue->qp != nullptr && queue->qp->nic().keys().is_remotely_writable(*process.space, address);
  });
  PolledWord word{.description = "a word that no NIC is allowed to write"};
  if (is_remotely_writable) {
    word = {.description = "a word that peers are allowed to write, but none has written it",
            .writer_ranks = connected_ranks(ledger, process)};
  }
  // The shadow page is created if it is missing, because only then does it receive the record of a long copy
  // or memset that covered it. See ShadowMemory::record_copy.
  const Location location = Ledger::location_of(process, address);
  ledger.shadow.for_each_page(location, 1, MissingPages::kCreate, [&](const PagePart& part) {
    const std::span<Span> spans = part.page.written.overlapping(part.bytes);
    if (!spans.empty() && spans[0].message) {
      const Message& signal = *spans[0].message;
      word = {.description = "a signal, last written by " + ledger.describe(signal),
              .writer_ranks = {signal.site.rank}};
    } else if (const AccessRecord* store = part.page.find_last_store(part.bytes.begin)) {
      word.description = fmt::format("a word{}, last stored by {}",
                                     is_remotely_writable ? " that peers are allowed to write" : "",
                                     ledger.sites.describe(store->site(process.rank)));
    }
  });
  return word;
}

}  // namespace

PolledWord identify_polled_word(Ledger& ledger, const memory::AddressSpace& space, memory::Address address) {
  if (gpu::window_of(address) == gpu::Window::kShared) return {.description = "in the block's shared memory"};
  const TrackedProcess* process = ledger.find_process(space);
  if (process == nullptr) return {};
  for (const TrackedQp* queue : process->queues) {
    if (queue->qp == nullptr) continue;
    if (const auto word = identify_queue_word(ledger, *queue, address)) return *word;
  }
  return identify_data_word(ledger, *process, address);
}

}  // namespace verbatim::check
