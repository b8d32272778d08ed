// The interface through which a GPU uses the links to the other GPUs of its host. emu/machine implements it
// with NVLink. The links decide only when an access completes: the interpreter moves the data at once.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "emu/sim/units.hpp"

namespace verbatim::gpu {

// The accesses that one warp or one copy has in flight on the links.
struct Transfers {
  std::uint64_t loading = 0;
  std::uint64_t storing = 0;
  // Called when some of the bytes complete. The warp or copy clears the callback when it is destroyed.
  std::function<void()> progress;
};

// A load from, or a store to, the memory of another GPU.
struct PeerAccess {
  std::uint32_t from;
  std::uint32_t to;
  std::uint64_t bytes;
  bool stores;
};

class PeerLinks {
 public:
  virtual ~PeerLinks() = default;
  // Sends the request at `send_time`. Its bytes count in `transfers` from this call until the response comes.
  virtual void start(const PeerAccess& access, Time send_time,
                     const std::shared_ptr<Transfers>& transfers) = 0;
};

}  // namespace verbatim::gpu
