#include <algorithm>

#include "core/detail/group/group_parts.hpp"
#include "core/error.hpp"
#include "core/group.hpp"

namespace gdaki {

struct Window::Parts {
  Parts(std::shared_ptr<detail::GroupParts> owner, detail::Block block)
      : group(std::move(owner)), memory(std::move(block)) {
    while (slot < kMostMappings && group->windows[slot]) ++slot;
    if (slot == kMostMappings)
      throw Error("a group has at most " + std::to_string(kMostMappings) + " windows at a time");
    group->windows.set(slot);
  }
  Parts(const Parts&) = delete;
  Parts& operator=(const Parts&) = delete;
  ~Parts() {
    group->windows.reset(slot);
    try {
      for (const detail::Peer& peer : group->peers) map(peer, {});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // The GPU has failed, so no kernel will look at the tables again.
    }
  }

  void map(const detail::Peer& peer, const Mapping& mapping) const {
    if (!detail::uses_nic(peer.choice.transport)) peer.mappings.store(slot * sizeof mapping, mapping);
  }

  void exchange_keys() {
    const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
    std::vector<LocalAddress> mine(group->rails, {address, {}});
    std::vector<RemoteAddress> offered(group->rails, {address, {}});
    for (std::size_t rail = 0; rail < group->devices.size(); ++rail) {
      const Registration& registration = registrations.emplace_back(group->devices[rail], memory);
      mine[rail] = registration.local();
      offered[rail] = registration.remote();
    }
    locals = detail::table_of(group->location, mine);
    remotes = detail::table_of(group->location, group->world.all_gather(offered));
  }

  void exchange_mappings() {
    const bool shared = std::ranges::any_of(
        group->peers, [](const detail::Peer& peer) { return peer.choice.transport == Transport::kPeer; });
    const auto blocks =
        group->world.all_gather(detail::SharedBlock(memory, shared ? Transport::kPeer : Transport::kSelf));
    for (std::size_t rank = 0; rank < blocks.size(); ++rank) {
      const detail::Peer& peer = group->peers[rank];
      std::byte* const here = opened.emplace_back(blocks[rank].open(peer.choice.transport)).get();
      map(peer, {reinterpret_cast<std::uintptr_t>(blocks[rank].data), blocks[rank].size,
                 reinterpret_cast<unsigned char*>(here)});
    }
  }

  std::shared_ptr<detail::GroupParts> group;
  detail::Block memory;
  std::size_t slot = 0;
  std::vector<Registration> registrations;
  std::vector<std::shared_ptr<std::byte>> opened;
  detail::Block locals;
  detail::Block remotes;
};

Window::Window(const Group& group, std::size_t bytes)
    : Storage(group.parts_->windows_at, bytes), parts_(std::make_shared<Parts>(group.parts_, block())) {
  parts_->exchange_keys();
  parts_->exchange_mappings();
}

WindowHandle Window::handle() const {
  return {place<LocalAddress>(parts_->locals.data(), 0), place<RemoteAddress>(parts_->remotes.data(), 0),
          parts_->group->rails};
}

}  // namespace gdaki
