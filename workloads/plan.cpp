#include "workloads/plan.hpp"

#include <algorithm>
#include <bit>

namespace verbatim::workloads {

// The whole flow fits, so that posting it never holds up the rank's next one.
std::uint32_t Flow::queue_depth() const {
  return std::bit_ceil(
      static_cast<std::uint32_t>(std::min<std::uint64_t>(bytes / gdaki::kLargestMessage + 2, 32768)));
}

std::vector<Step> plan(std::vector<Channel> channels) {
  std::ranges::sort(channels, {},
                    [](const Channel& channel) { return std::pair(channel.start_ns, channel.flow); });
  std::vector<Step> steps;
  steps.reserve(channels.size() +
                static_cast<std::size_t>(std::ranges::count(channels, true, &Channel::sends)));
  std::uint64_t reached_ns = 0;
  for (const Channel& channel : channels) {
    if (!channel.sends) continue;
    if (channel.start_ns > reached_ns) steps.push_back({Step::Kind::kDelay, channel});
    reached_ns = channel.start_ns;
    steps.push_back({Step::Kind::kPutSignal, channel});
  }
  for (const Channel& channel : channels)
    steps.push_back({channel.sends ? Step::Kind::kFlush : Step::Kind::kWait, channel});
  return steps;
}

}  // namespace verbatim::workloads
