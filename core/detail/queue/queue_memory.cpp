#include "core/detail/queue/queue_memory.hpp"

#include <bit>
#include <vector>

#include "core/error.hpp"

namespace gdaki::detail {
namespace {

// A call such as put_signal() needs two send slots at once. The send ring follows the receive ring, and four
// receive slots of 16 bytes keep it aligned to 64 bytes.
constexpr std::uint32_t kMinSendDepth = 2;
constexpr std::uint32_t kMinReceiveDepth = 4;
constexpr std::uint32_t kMaxDepth = 32768;  // Half the range of the NIC's 16-bit indexes.

void check_depth(const char* name, std::uint32_t depth, std::uint32_t min_depth) {
  if (depth >= min_depth && depth <= kMaxDepth && std::has_single_bit(depth)) return;
  throw Error(std::string("a queue's ") + name + " must be a power of two from " + std::to_string(min_depth) +
              " to " + std::to_string(kMaxDepth) + ", not " + std::to_string(depth));
}

QueueLayout make_layout(const QueueOptions& options) {
  check_depth("depth", options.depth, kMinSendDepth);
  if (options.receive_depth != 0)
    check_depth("receive_depth, unless it is 0,", options.receive_depth, kMinReceiveDepth);
  return {.depth = options.depth, .receive_depth = options.receive_depth, .cq_alignment = kPageSize};
}

}  // namespace

QueueMemory::QueueMemory(Location ring_location, const QueueOptions& options)
    : layout(make_layout(options)),
      rings(ring_location, layout.ring_bytes()),
      state(state_location(ring_location), layout.state_bytes()) {
  // The rings may be in GPU memory, so they are initialized in a host buffer and then copied.
  std::vector<std::byte> host_copy(rings.size());
  initialize_rings(host_copy.data(), layout);
  rings.write(0, host_copy.data(), host_copy.size());
}

void QueueMemory::write_state(const QueuePair& qp) const {
  state.store(0, qp);
  if (layout.receive_depth == 0) return;
  WorkQueue receives = make_receive_queue(layout, rings.data());
  receives.flags = qp.flags & kNeedsSystemFences;
  state.store(layout.receive_state_offset(), receives);
}

}  // namespace gdaki::detail
