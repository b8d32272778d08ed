// Observes every link, for the HTML report and its explanation of causes. It records each link's load over
// time, the QPs that use it, and where the back-pressure that blocks it comes from. A link is one direction
// of a cable, and it is "blocked" while a PFC pause or a lack of credits stops it from sending.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "emu/machine/cluster.hpp"
#include "study/link_statistics.hpp"
#include "study/run/observers/qp_record.hpp"

namespace verbatim::study {

class LinkMonitor final : public fabric::Observer {
 public:
  using LinkId = std::uint32_t;  // Links are numbered in the order in which they are first seen.

  // Summarizes the data packets of one QP on one link.
  struct QpOnLink {
    QpKey qp;
    LinkId link;
    std::uint32_t ecn_marks = 0;
    Time begin{};  // When the first packet began.
    Time end{};    // When the last packet ended.
    // The link's total busy time, from all QPs, at `begin` and at `end`.
    Time link_busy_at_begin{};
    Time link_busy_at_end{};
  };

  // The time from the start of a link's first blocked period to the end of its last.
  struct BlockedInterval {
    Time begin;
    Time end;
  };

  // The links that were blocked, directly or through each other, because one link could not carry all the
  // traffic that arrived for it. That link is the tree's root.
  struct CongestionTree {
    bool is_caused_by_receiver = false;  // The NIC at the far end of the root link paused it.
    bool lasts_to_end = false;           // A link was still paused when the run ended.
    std::map<LinkId, BlockedInterval> blocked_links;
  };

  explicit LinkMonitor(machine::Cluster& cluster);
  ~LinkMonitor() override;

  // Closes the pauses that are still in effect at `end`. Call it before reading any result.
  void finish(Time end);
  const LinkStatistics& statistics(LinkId link) const { return links_[link].statistics; }
  const std::deque<QpOnLink>& qps_on_links() const { return qps_on_links_; }
  const std::map<LinkId, CongestionTree>& trees_by_root() const { return trees_by_root_; }
  // Moves out the statistics of all links, with times relative to `origin`.
  FabricStatistics to_statistics(Time origin) &&;

  void sent(const fabric::Port& port, const fabric::Packet& packet) override;
  void dropped(const fabric::Port& port, const fabric::Packet& packet, fabric::DropReason reason) override;
  void marked(const fabric::Port& port, const fabric::Packet& packet) override;
  void paused(const fabric::Port& port, unsigned priority, std::uint16_t quanta) override;

 private:
  struct LinkState {
    LinkStatistics statistics;
    std::uint8_t paused_priorities = 0;  // Has one bit for each priority.
    Time pause_begin{};
    std::optional<Time> next_send_time{};  // When the next packet could leave. Unset if none is queued.
    std::optional<LinkId> tree_root{};  // The tree that has blocked the link since its queue was last empty.
    // The egress link of the next switch at which the packets from this link mainly wait.
    std::optional<LinkId> downstream_bottleneck{};
    Time bottleneck_update_time{};
  };
  // Holds the hash tables, to keep Boost out of this header.
  struct Indexes;

  // Both add an entry if there is none.
  LinkId link_from(const fabric::Port& port);
  QpOnLink& qp_on_link(LinkId link, const fabric::Packet& packet);

  LinkStatistics::Bin& bin_at(LinkStatistics& link, Time time);
  void add_interval_to_bins(LinkStatistics& link, float LinkStatistics::Bin::*field_ns, Time begin, Time end);
  void sample_queue(LinkStatistics& link, std::uint64_t bytes);

  void update_downstream_bottlenecks(const fabric::Switch& next_switch);
  void join_congestion_tree(const fabric::Port& blocked_port);
  void add_blocked_period(LinkId link, Time begin, Time end);

  // Returns null for the port of a NIC.
  const fabric::Switch* switch_of(const fabric::Port& port) const;
  Time now() const { return cluster_.scheduler().now(); }

  machine::Cluster& cluster_;
  // The bins cover the time between the first and the last event.
  std::optional<Time> first_event_;
  Time last_event_{};
  unsigned log2_bin_width_ps_ = 16;  // Bins start at about 66 ns, and widen as the run goes on.
  std::deque<LinkState> links_;      // A deque keeps references valid while links are added.
  std::deque<QpOnLink> qps_on_links_;
  std::map<LinkId, CongestionTree> trees_by_root_;
  std::unique_ptr<Indexes> indexes_;
};

}  // namespace verbatim::study
