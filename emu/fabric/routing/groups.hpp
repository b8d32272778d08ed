// Multicast groups, as IGMP snooping or a subnet manager would know them. A join takes effect at once.
//
// Groups and hosts share one space of destinations, so that a Route can name either. A group therefore has a
// HostId too, from kFirstGroup on. Every `HostId group` below is such a number, and the members are hosts.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "emu/fabric/packet/route.hpp"

namespace verbatim::fabric {

using Gid = std::array<std::uint8_t, 16>;

// How switches combine the datagrams of a group. See switches/reducer.hpp.
enum class Reduction : std::uint8_t { kNone, kSumInt32, kSumFloat32 };

class Groups {
 public:
  void enable_reduction() { is_reduction_enabled_ = true; }
  // Whether switches add up the group's datagrams. The last four bytes of the GID decide, read as an IPv4
  // address. By Verbatim's own convention, 239.83.0.x sums integers, and 239.83.1.x sums floats.
  Reduction reduction(HostId group) const {
    const Gid& address = gid(group);
    if (!is_reduction_enabled_ || address[12] != 239 || address[13] != 83) return Reduction::kNone;
    if (address[14] == 0) return Reduction::kSumInt32;
    return address[14] == 1 ? Reduction::kSumFloat32 : Reduction::kNone;
  }

  // The destination that stands for a multicast GID in a Route. The first call creates the group.
  HostId destination_of(const Gid& gid) {
    const auto [entry, is_new] = by_gid_.try_emplace(gid, kFirstGroup + static_cast<HostId>(groups_.size()));
    if (is_new) groups_.push_back({.gid = gid, .members = {}});
    return entry->second;
  }
  const Gid& gid(HostId group) const { return groups_[group - kFirstGroup].gid; }
  std::set<HostId>& members(HostId group) { return groups_[group - kFirstGroup].members; }

 private:
  struct Group {
    Gid gid;
    std::set<HostId> members;
  };
  std::map<Gid, HostId> by_gid_;
  std::vector<Group> groups_;
  bool is_reduction_enabled_ = false;
};

}  // namespace verbatim::fabric
