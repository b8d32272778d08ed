#include "emu/check/ledger.hpp"

#include <fmt/core.h>

#include <bit>

namespace verbatim::check {
namespace {

using nic::WqeOpcode;

constexpr std::size_t kMinRetiredKept = 256;

std::string decode(const Message& message) {
  const std::string local = message.local.is_inline
                                ? "inline"
                                : fmt::format("{:#x}, lkey {:#x}", message.local.address, message.local.key);
  const std::string remote = fmt::format("{:#x}, rkey {:#x}", message.remote_address, message.rkey);
  if (is_atomic(message.opcode))
    return fmt::format("{} at {}", is_fetch_add(message.opcode) ? "fetch-and-add" : "compare-and-swap", remote);
  if (is_send(message.opcode)) return fmt::format("send of {} bytes from {}", message.length, local);
  if (message.opcode == WqeOpcode::kRead)
    return fmt::format("read of {} bytes from {} to {}", message.length, remote, local);
  if (message.opcode == WqeOpcode::kWrite || message.opcode == WqeOpcode::kWriteImmediate)
    return fmt::format("write of {} bytes from {} to {}", message.length, local, remote);
  return fmt::format("opcode {:#x}", static_cast<unsigned>(message.opcode));
}

}  // namespace

std::shared_ptr<Message> Queue::message(nic::WqeIndex index) const {
  if (slots.empty()) return nullptr;
  const std::shared_ptr<Message>& held = slots[index.value() & (slots.size() - 1)].message;
  return held && held->index == index ? held : nullptr;
}

Process& Ledger::add_process(const memory::AddressSpace& space) {
  if (Process* known = find(space)) return *known;
  Process& process =
      processes_.emplace_back(Process{static_cast<Agent>(agents_.size()), space.rank(), &space});
  agents_.emplace_back(&process, nullptr);
  return *(by_space_[&space] = &process);
}

Process* Ledger::find(const memory::AddressSpace& space) {
  if (last_process_ != nullptr && last_process_->space == &space) return last_process_;
  const auto found = by_space_.find(&space);
  return found != by_space_.end() ? last_process_ = found->second : nullptr;
}

void Ledger::close(const memory::AddressSpace& space) {
  if (const auto entry = by_space_.extract(&space)) entry.mapped()->space = nullptr;
}

Queue& Ledger::add_queue(Process& process, const nic::QueuePair& qp) {
  Queue& queue = queues_.emplace_back(Queue{static_cast<Agent>(agents_.size()), &process, &qp, qp.number()});
  agents_.emplace_back(nullptr, &queue);
  process.queues.push_back(&queue);
  return *(by_number_[std::uint64_t{qp.nic().id()} << 32 | qp.number()] = &queue);
}

void Ledger::retire(Queue& queue) {
  if (const Queue* peer = peer_of(*queue.qp); peer != nullptr && queue.last && queue.last->landed == 0 &&
                                              !is_local(queue.last->opcode) && !queue.failure) {
    queue.abandoned = describe(*queue.last);
    queue.peer_rank = peer->process->rank;
  }
  queue.qp = nullptr;
  queue.ended_at = now();
  queue.slots = std::vector<Queue::Slot>();
  queue.last.reset();
  queue.record_store = {};
  queue.unpublished.reset();
  queue.host_knowledge = queue.answers = queue.received = {};
  std::erase(queue.process->queues, &queue);
  newly_retired_.push_back(&queue);
}

// A pass costs as much as there are queues, so it waits for that many to be retired.
bool Ledger::forget_retired() {
  if (newly_retired_.size() < std::max(kMinRetiredKept, queues_.size() / 2)) return false;
  std::ranges::sort(newly_retired_);
  std::size_t failures = 0;
  const auto is_needed = [&](Queue& queue) {
    if (queue.qp != nullptr || std::ranges::binary_search(newly_retired_, &queue)) return true;
    if (queue.failure && ++failures <= kMostFindingsPerRule)
      return true;  // it may be the first cause of a hang
    queue.failure.reset();
    return queue.pin.use_count() > 1;
  };
  for (Queue& queue : queues_) {
    if (!is_needed(queue)) agents_[queue.agent] = {};
  }
  newly_retired_.clear();
  std::erase_if(by_number_, [&](const auto& entry) { return queue_of(entry.second->agent) == nullptr; });
  queues_.remove_if([&](const Queue& queue) { return queue_of(queue.agent) == nullptr; });
  for (Process& process : processes_) prune(process.knows);
  for (Queue& queue : queues_) {
    for (SharedKnowledge* knowledge : {&queue.answers, &queue.awaited, &queue.received}) prune(*knowledge);
  }
  return true;
}

void Ledger::prune(SharedKnowledge& knowledge) const {
  const auto is_gone = [&](Agent agent) {
    return queue_of(agent) == nullptr && process_of(agent) == nullptr;
  };
  bool any = false;
  knowledge->for_each([&](Agent agent, Tick /*tick*/) { any = any || is_gone(agent); });
  if (any) knowledge.change().forget_if(is_gone);
}

Queue* Ledger::find(fabric::HostId nic, std::uint32_t qp) const {
  const auto found = by_number_.find(std::uint64_t{nic} << 32 | qp);
  return found != by_number_.end() ? found->second : nullptr;
}

Queue* Ledger::peer_of(const nic::QueuePair& qp) const {
  return find(qp.route().destination, qp.attributes().remote_qp);
}

// Bytes inside the simulator go by their place there. A process's own get its number above the 48 bits of an
// address.
Location Ledger::locate(const Process& process, const memory::Region* region, memory::Address address) {
  if (region != nullptr && region->bytes != nullptr)
    return std::bit_cast<Location>(region->bytes) + (address - region->base);
  return (Location{process.agent} % 0xffff + 1) << 48 | address;
}

std::string Ledger::describe(const Message& message) const {
  return fmt::format("WQE {} of QP {:#x} ({}), posted by {}", message.index.value(), message.queue->number,
                     decode(message), sites.describe(message.site));
}

bool Ledger::fold(const Rule& rule, const Site& site, const Site& other) {
  const auto [entry, is_new] = folded_.try_emplace(
      {sites.user_line(site), sites.user_line(other), rule.severity, rule.name}, findings_.size());
  if (is_new) {
    std::size_t alike = 0;
    for (std::size_t at = 0; at < findings_.size(); ++at) {
      if (findings_[at].rule.name == rule.name && findings_[at].rule.severity == rule.severity &&
          ++alike == kMostFindingsPerRule)
        entry->second = at;
    }
  }
  if (entry->second == findings_.size()) return false;
  ++findings_[entry->second].count;
  return true;
}

void Ledger::add(const Rule& rule, const Site& site, std::vector<std::string> lines) {
  Finding& finding = findings_.emplace_back(Finding{rule, sites.describe(site) + " " + lines.front(), now()});
  sites.place(finding, site);
  std::copy_if(lines.begin() + 1, lines.end(), std::back_inserter(finding.related),
               [](const std::string& line) { return !line.empty(); });
}

}  // namespace verbatim::check
