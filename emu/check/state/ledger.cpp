#include "emu/check/state/ledger.hpp"

#include <fmt/core.h>

#include <bit>

namespace verbatim::check {
namespace {

using nic::WqeOpcode;

// A destroyed QP's record can explain a peer's error, so it is kept until at least this many more QPs have
// been destroyed. A larger value explains later errors, but takes more memory.
constexpr std::size_t kMinDestroyedBeforeCollection = 256;

std::string describe_operation(const Message& message) {
  const nic::Segment& segment = message.first_segment;
  const std::string local =
      segment.is_inline ? "inline data" : fmt::format("{:#x}, lkey {:#x}", segment.address, segment.key);
  const std::string remote = fmt::format("{:#x}, rkey {:#x}", message.remote_address, message.rkey);
  if (is_atomic(message.opcode))
    return fmt::format("{} at {}", is_fetch_add(message.opcode) ? "fetch-and-add" : "compare-and-swap",
                       remote);
  if (is_send(message.opcode)) return fmt::format("send of {} bytes from {}", message.length, local);
  if (message.opcode == WqeOpcode::kRead)
    return fmt::format("read of {} bytes from {} to {}", message.length, remote, local);
  if (message.opcode == WqeOpcode::kWrite || message.opcode == WqeOpcode::kWriteImmediate)
    return fmt::format("write of {} bytes from {} to {}", message.length, local, remote);
  return fmt::format("opcode {:#x}", static_cast<unsigned>(message.opcode));
}

bool is_last_message_in_flight(const TrackedQp& queue) {
  const Message* last = queue.last_message.get();
  return last != nullptr && !last->has_arrived() && !is_local(last->opcode) && !queue.failure;
}

}  // namespace

TrackedProcess& Ledger::find_or_add_process(const memory::AddressSpace& space) {
  if (TrackedProcess* existing = find_process(space)) return *existing;
  TrackedProcess& process =
      processes_.emplace_back(TrackedProcess{.agent = next_agent(), .rank = space.rank(), .space = &space});
  agents_.push_back({.process = &process});
  processes_by_space_[&space] = &process;
  return process;
}

TrackedProcess* Ledger::find_process(const memory::AddressSpace& space) {
  if (last_found_process_ != nullptr && last_found_process_->space == &space) return last_found_process_;
  const auto found = processes_by_space_.find(&space);
  if (found == processes_by_space_.end()) return nullptr;
  last_found_process_ = found->second;
  return last_found_process_;
}

void Ledger::on_process_exit(const memory::AddressSpace& space) {
  if (const auto entry = processes_by_space_.extract(&space)) entry.mapped()->space = nullptr;
}

TrackedQp& Ledger::add_queue(TrackedProcess& process, const nic::QueuePair& qp) {
  TrackedQp& queue = queues_.emplace_back(
      TrackedQp{.agent = next_agent(), .process = &process, .qp = &qp, .number = qp.number()});
  agents_.push_back({.queue = &queue});
  process.queues.push_back(&queue);
  queues_by_key_[nic_object_key(qp.nic().id(), qp.number())] = &queue;
  return queue;
}

void Ledger::mark_destroyed(TrackedQp& queue) {
  const TrackedQp* peer = peer_of(*queue.qp);
  if (peer != nullptr && is_last_message_in_flight(queue)) {
    queue.undelivered_wqe = describe(*queue.last_message);
    queue.peer_rank = peer->process->rank;
  }
  queue.qp = nullptr;
  queue.destroyed_at = now();
  queue.slots = std::vector<TrackedQp::Slot>();  // unlike clear(), this frees the storage
  queue.last_message.reset();
  queue.record_store = {};
  queue.unfenced_wqe.reset();
  queue.host_doorbell_clock = {};
  queue.responder_clock = {};
  queue.receive_clock = {};
  std::erase(queue.process->queues, &queue);
  recently_destroyed_.push_back(&queue);
}

bool Ledger::collect_destroyed_queues() {
  // A collection visits every QP. Waiting until half as many have been destroyed keeps its cost for each
  // destroyed QP constant.
  if (recently_destroyed_.size() < std::max(kMinDestroyedBeforeCollection, queues_.size() / 2)) return false;
  std::ranges::sort(recently_destroyed_);
  std::size_t failures_kept = 0;
  for (TrackedQp& queue : queues_) {
    if (queue.qp != nullptr || std::ranges::binary_search(recently_destroyed_, &queue)) continue;
    // The earliest failures are kept, because one of them may be the first cause of a hang.
    if (queue.failure && failures_kept < kMaxFindingsPerRule) {
      ++failures_kept;
      continue;
    }
    queue.failure.reset();
    const bool has_messages = queue.keep_alive.use_count() > 1;  // each message holds a copy
    // Clearing the agent's entry marks the record for erasure below.
    if (!has_messages) agents_[queue.agent] = {};
  }
  recently_destroyed_.clear();
  const auto is_unneeded = [&](const TrackedQp& queue) { return queue_of(queue.agent) == nullptr; };
  std::erase_if(queues_by_key_, [&](const auto& entry) { return is_unneeded(*entry.second); });
  queues_.remove_if(is_unneeded);
  for (TrackedProcess& process : processes_) prune(process.clock);
  for (TrackedQp& queue : queues_) {
    prune(queue.responder_clock);
    prune(queue.dependency_clock);
    prune(queue.receive_clock);
  }
  return true;
}

void Ledger::prune(SharedClock& clock) const {
  const auto is_erased = [&](Agent agent) {
    return queue_of(agent) == nullptr && process_of(agent) == nullptr;
  };
  bool has_erased_agent = false;
  clock->for_each([&](Agent agent, Tick /*tick*/) {
    if (is_erased(agent)) has_erased_agent = true;
  });
  if (has_erased_agent) clock.modify().erase_agents_if(is_erased);
}

TrackedQp* Ledger::find_queue(fabric::HostId nic, std::uint32_t qp_number) const {
  const auto found = queues_by_key_.find(nic_object_key(nic, qp_number));
  return found != queues_by_key_.end() ? found->second : nullptr;
}

TrackedQp* Ledger::peer_of(const nic::QueuePair& qp) const {
  return find_queue(qp.route().destination, qp.attributes().remote_qp);
}

Location Ledger::location_of(const TrackedProcess& process, const memory::Region* region,
                             memory::Address address) {
  // Bytes that are mapped in the simulator's own process, such as GPU memory, are identified by their address
  // there.
  if (region != nullptr && region->bytes != nullptr)
    return std::bit_cast<Location>(region->bytes) + (address - region->base);
  // Other bytes belong to one process, so the unused top 16 bits of the address get a nonzero tag for it.
  constexpr Location kTagCount = 0xffff;
  const Location tag = process.agent % kTagCount + 1;
  return tag << kAddressBits | address;
}

std::string Ledger::describe(const Message& message) const {
  return fmt::format("WQE {} of QP {:#x} ({}), posted by {}", message.index.value(), message.queue->number,
                     describe_operation(message), sites.describe(message.site));
}

// Returns the index after the last finding, unless the rule has reached its limit. In that case it returns
// the rule's last finding, which then counts all further reports.
std::size_t Ledger::index_for_new_finding(const Rule& rule) const {
  std::size_t count = 0;
  for (std::size_t index = 0; index < findings_.size(); ++index) {
    const Rule& other = findings_[index].rule;
    if (other.name == rule.name && other.severity == rule.severity) ++count;
    if (count == kMaxFindingsPerRule) return index;
  }
  return findings_.size();
}

bool Ledger::count_if_repeat(const Rule& rule, const Site& site, const Site& other_site) {
  const auto [entry, is_new] = finding_indexes_.try_emplace({.line_id = sites.user_line_id(site),
                                                             .other_line_id = sites.user_line_id(other_site),
                                                             .severity = rule.severity,
                                                             .rule = rule.name});
  std::size_t& index = entry->second;
  if (is_new) index = index_for_new_finding(rule);
  if (index == findings_.size()) return false;
  ++findings_[index].count;
  return true;
}

void Ledger::add_finding(const Rule& rule, const Site& site, FindingText text) {
  Finding finding{.rule = rule,
                  .message = sites.describe(site) + " " + text.action,
                  .time = now(),
                  .related = std::move(text.details)};
  sites.set_location(finding, site);
  std::erase(finding.related, "");
  finding.related.push_back(std::move(text.remedy));
  findings_.push_back(std::move(finding));
}

}  // namespace verbatim::check
