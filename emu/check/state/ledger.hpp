// The ledger is the state that all of the checker's rules share. It holds the tracked processes and QPs, the
// shadow memory, the logical time, and the findings so far. A Site says who did something (sites.hpp). A Tick
// is a point in logical time, and an Agent is the id of a process or a QP in a vector clock
// (vector_clock.hpp).
#pragma once

#include <compare>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "emu/check/state/tracked.hpp"

namespace verbatim::check {

// The text of one of the checker's findings.
struct FindingText {
  std::string action;                  // continues a sentence whose subject is the site: "reads data that..."
  std::vector<std::string> details{};  // further lines; empty ones are left out
  std::string remedy;                  // the last line
};

// Combines a NIC's id with the number of one of its QPs or CQs, into a key that is unique in the cluster.
inline std::uint64_t nic_object_key(fabric::HostId nic, std::uint32_t number) {
  return std::uint64_t{nic} << 32 | number;
}

class Ledger {
 public:
  Ledger(const sim::Scheduler& scheduler, std::uint32_t nics, bool guests)
      : nic_count(nics), has_guests(guests), scheduler_(scheduler) {}

  Time now() const { return scheduler_.now(); }
  Tick current_tick() const { return tick_; }
  // Starts a new tick and returns the old one. Every event so far is at or before the result, and every later
  // event is after it.
  Tick end_tick() { return tick_++; }

  TrackedProcess& find_or_add_process(const memory::AddressSpace& space);
  TrackedProcess* find_process(const memory::AddressSpace& space);
  void on_process_exit(const memory::AddressSpace& space);

  TrackedQp& add_queue(TrackedProcess& process, const nic::QueuePair& qp);
  // Frees most of a destroyed QP's record. The rest stays for a while, because it can explain a peer's error.
  void mark_destroyed(TrackedQp& queue);
  // Erases the records of destroyed QPs that are no longer needed, if enough have accumulated. Returns false
  // if there were too few, and it did nothing.
  bool collect_destroyed_queues();
  // Removes the components of erased QPs from a clock.
  void prune(SharedClock& clock) const;

  // Returns the latest QP with that number, even if it has been destroyed recently, or null.
  TrackedQp* find_queue(fabric::HostId nic, std::uint32_t qp_number) const;
  TrackedQp* find_queue(const nic::QueuePair& qp) const { return find_queue(qp.nic().id(), qp.number()); }
  TrackedQp* peer_of(const nic::QueuePair& qp) const;
  std::list<TrackedQp>& queues() { return queues_; }
  // These two return null if the agent is of the other kind, or has been erased.
  TrackedQp* queue_of(Agent agent) const { return agents_[agent].queue; }
  TrackedProcess* process_of(Agent agent) const { return agents_[agent].process; }

  // Translates a process's address for the shadow memory. `region` holds the address, or is null.
  static Location location_of(const TrackedProcess& process, const memory::Region* region,
                              memory::Address address);
  static Location location_of(const TrackedProcess& process, memory::Address address) {
    return location_of(process, process.space->find(address, 1), address);
  }
  // Whether the location is in a process's host memory, as opposed to bytes that are mapped in the
  // simulator's own process, such as GPU memory.
  static bool is_in_process_memory(Location location) { return location >> kAddressBits != 0; }

  // Like ShadowMemory::for_each_page, for a range of a process's addresses, which may span several regions.
  template <class Visit>
  void for_each_page(const TrackedProcess& process, memory::Address address, std::uint64_t size,
                     MissingPages missing, Visit visit) {
    for (std::uint64_t offset = 0; offset < size;) {
      const std::uint64_t length = process.space->contiguous_bytes(address + offset, size - offset);
      shadow.for_each_page(
          location_of(process, address + offset), length, missing, [&](const PagePart& part) {
            visit(PagePart{.page = part.page, .bytes = part.bytes, .offset = offset + part.offset});
          });
      offset += length;
    }
  }

  // Reports that `site` has broken a rule, in conflict with `other_site`. Only the first report for a pair of
  // source lines calls `make_text()`, which returns a FindingText. Repeats are only counted.
  template <class MakeText>
  void report(const Rule& rule, const Site& site, const Site& other_site, MakeText make_text) {
    if (!count_if_repeat(rule, site, other_site)) add_finding(rule, site, make_text());
  }
  // The same, for a rule that involves only one site.
  template <class MakeText>
  void report(const Rule& rule, const Site& site, MakeText make_text) {
    report(rule, site, Site{}, make_text);
  }
  const std::vector<Finding>& findings() const { return findings_; }
  // Returns text such as "WQE 5 of QP 0x4281 (write of 64 bytes from ...), posted by rank 0 ...".
  std::string describe(const Message& message) const;

  const std::uint32_t nic_count;
  const bool has_guests;  // QEMU guests take part in the run, and the checker cannot see their QPs
  SiteTable sites;
  ShadowMemory shadow;

 private:
  static constexpr unsigned kAddressBits = 48;  // a user-space address fits in this many bits

  struct AgentRecord {
    TrackedProcess* process = nullptr;
    TrackedQp* queue = nullptr;
  };
  // Reports with the same key are repeats of one finding.
  struct FindingKey {
    std::uint32_t line_id;
    std::uint32_t other_line_id;
    Severity severity;
    std::string_view rule;

    auto operator<=>(const FindingKey&) const = default;
  };

  Agent next_agent() const { return static_cast<Agent>(agents_.size()); }
  bool count_if_repeat(const Rule& rule, const Site& site, const Site& other_site);
  std::size_t index_for_new_finding(const Rule& rule) const;
  void add_finding(const Rule& rule, const Site& site, FindingText text);

  const sim::Scheduler& scheduler_;
  Tick tick_ = 1;
  std::vector<AgentRecord> agents_{AgentRecord{}};  // agent 0 stands for nobody
  std::deque<TrackedProcess> processes_;
  std::list<TrackedQp> queues_;
  std::vector<const TrackedQp*> recently_destroyed_;  // since the last collection
  std::unordered_map<const memory::AddressSpace*, TrackedProcess*> processes_by_space_;
  TrackedProcess* last_found_process_ = nullptr;
  std::unordered_map<std::uint64_t, TrackedQp*> queues_by_key_;  // see nic_object_key
  std::vector<Finding> findings_;
  std::map<FindingKey, std::size_t> finding_indexes_;
};

}  // namespace verbatim::check
