// The links between the GPUs of a host, as a GPU sees them. They decide when an access ends; its bytes move
// at once.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "emu/sim/units.hpp"

namespace verbatim::gpu {

// The accesses of one warp or copy that are under way.
struct Transfers {
  std::uint64_t loading = 0;  // bytes
  std::uint64_t storing = 0;
  std::function<void()> progress;  // its owner clears this when it goes
};

struct PeerAccess {
  std::uint32_t from;  // the GPU that asks
  std::uint32_t to;
  std::uint64_t bytes;
  bool stores;
};

class PeerLinks {
 public:
  virtual ~PeerLinks() = default;
  // It counts in `transfers` from now until it has been answered, and leaves at `time`.
  virtual void start(const PeerAccess& access, Time time, const std::shared_ptr<Transfers>& transfers) = 0;
};

}  // namespace verbatim::gpu
