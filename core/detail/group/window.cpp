// Builds a Window. Each rank registers its memory with every NIC (rail) of its group, and exchanges the keys.
// It also maps the memory of the peers that it reaches with loads and stores. For each such peer it has a
// mapping table, with which the datapath translates the peer's addresses to its own.
#include <algorithm>

#include "core/detail/group/group_state.hpp"
#include "core/error.hpp"
#include "core/group.hpp"

namespace gdaki {

struct Window::State {
  State(std::shared_ptr<detail::GroupState> group_state, detail::MemoryBlock block)
      : group(std::move(group_state)), memory(std::move(block)) {
    while (slot < kMaxMappings && group->used_window_slots[slot]) ++slot;
    if (slot == kMaxMappings)
      throw Error("a group has at most " + std::to_string(kMaxMappings) + " windows at a time");
    group->used_window_slots.set(slot);
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    group->used_window_slots.reset(slot);
    try {
      for (const detail::Peer& peer : group->peers) set_mapping(peer, Mapping{});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // The GPU has failed, so no kernel will read the mapping tables again.
    }
  }

  // Writes this window's entry in the mapping table of a peer, if that peer has a table.
  void set_mapping(const detail::Peer& peer, const Mapping& mapping) const {
    if (!detail::uses_nic(peer.choice.transport)) peer.mapping_table.store(slot * sizeof mapping, mapping);
  }

  void register_and_exchange_keys() {
    // A rank that uses no NIC still needs the addresses, but no keys.
    const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
    std::vector<LocalAddress> local_by_rail(group->rails, {.address = address, .key = {}});
    std::vector<RemoteAddress> remote_by_rail(group->rails, {.address = address, .key = {}});
    for (std::size_t rail = 0; rail < group->devices.size(); ++rail) {
      const Registration& registration = registrations.emplace_back(group->devices[rail], memory);
      local_by_rail[rail] = registration.local();
      remote_by_rail[rail] = registration.remote();
    }
    local_table = detail::upload_table(group->ring_location, local_by_rail);
    remote_table = detail::upload_table(group->ring_location, group->world.all_gather(remote_by_rail));
  }

  void map_peer_windows() {
    // A block that is exported for kSelf carries only its address and size, and no CUDA IPC handle.
    const bool needs_ipc = std::ranges::any_of(
        group->peers, [](const detail::Peer& peer) { return peer.choice.transport == Transport::kPeer; });
    const std::vector<detail::ExportedBlock> windows = group->world.all_gather(
        detail::ExportedBlock(memory, needs_ipc ? Transport::kPeer : Transport::kSelf));
    for (std::size_t rank = 0; rank < windows.size(); ++rank) {
      const detail::Peer& peer = group->peers[rank];
      const auto& mapped = peer_windows.emplace_back(windows[rank].map(peer.choice.transport));
      set_mapping(peer, {.remote_base = reinterpret_cast<std::uintptr_t>(windows[rank].owner_address),
                         .size = windows[rank].size,
                         .local_base = reinterpret_cast<unsigned char*>(mapped.get())});
    }
  }

  std::shared_ptr<detail::GroupState> group;
  detail::MemoryBlock memory;
  std::size_t slot = 0;                                  // This window's index in the mapping tables.
  std::vector<Registration> registrations;               // The index is the rail.
  std::vector<std::shared_ptr<std::byte>> peer_windows;  // Keeps the peers' windows mapped.
  // The two arrays that a WindowHandle points to.
  detail::MemoryBlock local_table;
  detail::MemoryBlock remote_table;
};

Window::Window(const Group& group, std::size_t bytes)
    : Storage(group.state_->window_location, bytes), state_(std::make_shared<State>(group.state_, block())) {
  state_->register_and_exchange_keys();
  state_->map_peer_windows();
}

WindowHandle Window::handle() const {
  return {.local_by_rail = pointer_at<LocalAddress>(state_->local_table.data()),
          .remote_by_peer_and_rail = pointer_at<RemoteAddress>(state_->remote_table.data()),
          .rails = state_->group->rails};
}

}  // namespace gdaki
