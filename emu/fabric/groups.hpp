// Multicast groups, as IGMP snooping or a subnet manager would know them. A join takes effect at once.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "emu/fabric/packet.hpp"

namespace verbatim::fabric {

using Gid = std::array<std::uint8_t, 16>;

class Groups {
 public:
  // The destination that stands for a multicast GID.
  HostId destination_of(const Gid& gid) {
    const auto [entry, added] = by_gid_.try_emplace(gid, kFirstGroup + static_cast<HostId>(groups_.size()));
    if (added) groups_.push_back({gid, {}});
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
};

}  // namespace verbatim::fabric
