// The simplest way to use gdaki with many ranks. A Group connects every rank to every rank, and a Window is
// memory that all of them can access. device/group_handle.hpp has the views of both that the datapath uses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "core/bootstrap.hpp"
#include "core/buffer.hpp"
#include "core/queue.hpp"
#include "device/group_handle.hpp"

namespace gdaki {

namespace detail {
struct GroupState;
}

// The settings of a Group. Each peer gets rails * queues_per_rail queues, which are called lanes.
struct GroupOptions {
  // The number of NICs to use, nearest first. The group uses fewer if some rank has fewer.
  std::uint32_t rails = 1;
  // The number of queues to each peer on each NIC.
  std::uint32_t queues_per_rail = 1;
  // These two apply to every queue.
  QueueOptions queue{};
  ConnectOptions connect{};
};

// Connected queues from this rank to every rank, including itself. Each pair of ranks uses the best transport
// that both can use and that GDAKI_TLS allows.
class Group {
 public:
  // All ranks must construct the group together, with the same options. `location` is where the queues' rings
  // are, and so decides whether kernels or host threads drive the group.
  Group(const Bootstrap& world, Location location, const GroupOptions& options = {});

  // The view of the group to pass to kernels or host threads.
  GroupHandle handle() const;
  // The transport that was chosen for the rank `peer`.
  Transport transport(std::uint32_t peer) const;
  // Describes the transport, NICs and doorbell that reach `peer`, and why each better transport was rejected.
  std::string explain(std::uint32_t peer) const;

 private:
  friend class Window;
  std::shared_ptr<detail::GroupState> state_;
};

// Zeroed memory on each rank that all ranks of a group can access. It is GPU memory, or host memory if host
// threads drive the group. A group can have at most 64 windows at a time.
class Window : public Storage {
 public:
  // All ranks must construct the window together, and may ask for different sizes. Call Bootstrap::barrier()
  // before destroying a window, so that no peer is still accessing it.
  Window(const Group& group, std::size_t bytes);

  // The view of the window to pass to kernels or host threads.
  WindowHandle handle() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace gdaki
