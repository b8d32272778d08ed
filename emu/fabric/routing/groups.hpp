// Multicast groups, as IGMP snooping or a subnet manager would know them. A join takes effect at once.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "emu/fabric/packet/packet.hpp"

namespace verbatim::fabric {

using Gid = std::array<std::uint8_t, 16>;

// What switches do to the datagrams of a group, if they offer reduction: see reducer.hpp.
enum class Reduction : std::uint8_t { kNone, kSumInt32, kSumFloat32 };

class Groups {
 public:
  void offer_reduction() { reduces_ = true; }
  // The GID says which: it ends as 239.83.0.x does for integers, and as 239.83.1.x for floats.
  Reduction reduction(HostId group) const {
    const Gid& name = gid(group);
    if (!reduces_ || name[12] != 239 || name[13] != 83 || name[14] > 1) return Reduction::kNone;
    return name[14] == 0 ? Reduction::kSumInt32 : Reduction::kSumFloat32;
  }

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
  bool reduces_ = false;
};

}  // namespace verbatim::fabric
