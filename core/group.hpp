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
struct GroupParts;
}

struct GroupOptions {
  std::uint32_t rails = 1;  // NICs to use, the nearest first; fewer if some rank has fewer
  std::uint32_t queues_per_rail = 1;
  QueueOptions queue{};
  ConnectOptions connect{};
};

// Queues from every rank to every rank, each pair on the best transport that GDAKI_TLS allows. All ranks
// build it together, with the same options.
class Group {
 public:
  Group(const Bootstrap& world, Location location, const GroupOptions& options = {});

  GroupHandle handle() const;
  Transport transport(std::uint32_t peer) const;
  // The transport, its NICs and doorbell, and why each better one was refused.
  std::string explain(std::uint32_t peer) const;

 private:
  friend class Window;
  std::shared_ptr<detail::GroupParts> parts_;
};

// Storage that a whole group can reach: GPU memory, or host memory if host threads drive the group. All ranks
// build it together, in sizes of their own. Meet at a barrier before any lets go of it.
class Window : public Storage {
 public:
  Window(const Group& group, std::size_t bytes);

  WindowHandle handle() const;

 private:
  struct Parts;
  std::shared_ptr<Parts> parts_;
};

}  // namespace gdaki
