// Watches every link: its load over time, the QPs that cross it, and the back-pressure that holds it up.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "emu/machine/cluster.hpp"
#include "study/traffic_view.hpp"

namespace verbatim::study {

class Survey final : public fabric::Observer {
 public:
  using Link = std::uint32_t;  // an index into `links`
  using Qp = std::uint64_t;
  static Qp qp_of(fabric::HostId nic, std::uint32_t number) { return std::uint64_t{nic} << 32 | number; }

  // The data packets of one QP on one link.
  struct Crossing {
    Qp qp;
    Link link;
    std::uint32_t marks = 0;
    Time first{};
    Time last{};
    Time busy_before{};  // the link's, at those two times
    Time busy_after{};
  };
  // The links that were held up because one link could not take all that came for it.
  struct Tree {
    bool receiver_paused = false;  // the NIC at the root's far end did
    bool lasts = false;            // to the end of the run
    std::map<Link, std::pair<Time, Time>> held;
  };

  explicit Survey(machine::Cluster& cluster);
  ~Survey() override;

  // Ends the holds that still last.
  void stop(Time end);
  const LinkUse& use(Link link) const { return links_[link].use; }
  const std::deque<Crossing>& crossings() const { return crossings_; }
  const std::map<Link, Tree>& trees() const { return trees_; }  // by root
  TrafficView view(Time origin) &&;

  void sent(const fabric::Port& port, const fabric::Packet& packet) override;
  void dropped(const fabric::Port& port, const fabric::Packet& packet, fabric::DropReason reason) override;
  void marked(const fabric::Port& port, const fabric::Packet& packet) override;
  void paused(const fabric::Port& port, unsigned priority, std::uint16_t quanta) override;

 private:
  struct Watched {
    LinkUse use;
    std::uint8_t paused = 0;  // priorities
    Time paused_at{};
    std::optional<Time> due{};      // when its next packet could leave, if one waits
    std::optional<Link> root{};     // of what has held it up since its queue was last empty
    std::optional<Link> blocker{};  // where most of what it has delivered waits
    Time blocker_as_of{};
  };
  struct Index;

  Link link_of(const fabric::Port& port);
  Crossing& crossing(Link link, const fabric::Packet& packet);
  LinkUse::Bin& bin(LinkUse& use, Time time);
  void spread(LinkUse& use, float LinkUse::Bin::*field, Time from, Time to);
  void sample_queue(LinkUse& use, std::uint64_t bytes);
  void find_blockers(const fabric::Switch& at);
  void begin_hold(const fabric::Port& held);
  void end_hold(Link link, Time from, Time to);
  const fabric::Switch* switch_of(const fabric::Port& port) const;
  Time now() const { return cluster_.scheduler().now(); }

  machine::Cluster& cluster_;
  std::optional<Time> start_;
  Time end_{};
  unsigned log_bin_ = 16;  // of its picoseconds
  std::deque<Watched> links_;
  std::deque<Crossing> crossings_;
  std::map<Link, Tree> trees_;
  std::unique_ptr<Index> index_;
};

}  // namespace verbatim::study
