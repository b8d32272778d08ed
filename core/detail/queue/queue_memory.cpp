#include "core/detail/queue/queue_memory.hpp"

#include <bit>
#include <vector>

#include "core/error.hpp"

namespace gdaki::detail {
namespace {

// Half of what the NIC's 16-bit indexes can count.
constexpr std::uint32_t kDeepest = 32768;

void check_depth(const char* name, std::uint32_t depth, std::uint32_t least) {
  if (depth >= least && depth <= kDeepest && std::has_single_bit(depth)) return;
  throw Error(std::string("a queue's ") + name + " must be a power of two from " + std::to_string(least) +
              " to " + std::to_string(kDeepest) + ", not " + std::to_string(depth));
}

QueueLayout layout_for(const QueueOptions& options) {
  check_depth("depth", options.depth, 2);
  if (options.receive_depth != 0) check_depth("receive_depth, unless it is 0,", options.receive_depth, 4);
  return {options.depth, options.receive_depth, kPageSize};
}

}  // namespace

QueueMemory::QueueMemory(Location location, const QueueOptions& options)
    : layout(layout_for(options)),
      rings(location, layout.ring_bytes()),
      state(home_of(location), layout.state_bytes()) {
  std::vector<std::byte> image(rings.size());
  format_rings(image.data(), layout);
  rings.write(0, image.data(), image.size());
}

void QueueMemory::publish(const QueuePair& qp) const {
  state.store(0, qp);
  if (layout.receive_depth == 0) return;
  WorkQueue receives = describe_receives(layout, rings.data());
  receives.traits = qp.traits & kSystemFences;
  state.store(layout.receive_state(), receives);
}

}  // namespace gdaki::detail
