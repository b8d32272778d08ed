#include "emu/gpu/scheduling/marker.hpp"

#include <algorithm>
#include <utility>

namespace verbatim::gpu {
namespace {

struct DueCallback {
  std::function<void(Time)> callback;
  Time time;
};

}  // namespace

// A callback may reach another marker, and such a chain can have any length. To avoid deep recursion, a
// nested call only queues its callbacks, and the outermost call runs them all.
void WorkPoint::reach(Time time) {
  if (time_ != kNever) return;
  time_ = time;
  thread_local std::vector<DueCallback> queue;
  const bool is_nested_call = !queue.empty();
  for (auto& callback : std::exchange(callbacks_, {}))
    queue.push_back({.callback = std::move(callback), .time = time});
  if (is_nested_call) return;
  // NOLINTNEXTLINE(modernize-loop-convert): the queue grows during the loop.
  for (std::size_t index = 0; index < queue.size(); ++index) {
    const DueCallback due = std::move(queue[index]);
    due.callback(due.time);
  }
  queue.clear();
}

void when_reached(const Marker& marker, std::function<void()> callback) {
  if (reached(marker)) {
    callback();
    return;
  }
  marker->add_callback([callback = std::move(callback)](Time /*time*/) { callback(); });
}

Marker join(std::span<const Marker> markers) {
  const auto is_pending = [](const Marker& marker) { return !reached(marker); };
  const auto pending_count = static_cast<std::size_t>(std::ranges::count_if(markers, is_pending));
  if (pending_count == 0) return nullptr;
  if (pending_count == 1) return *std::ranges::find_if(markers, is_pending);
  const Marker joined = std::make_shared<WorkPoint>();
  const auto remaining = std::make_shared<std::size_t>(pending_count);
  for (const Marker& marker : markers) {
    if (reached(marker)) continue;
    marker->add_callback([joined, remaining](Time time) {
      --*remaining;
      if (*remaining == 0) joined->reach(time);
    });
  }
  return joined;
}

void Outstanding::add(Marker marker) {
  // Reached markers are removed only when the vector is full, which keeps the amortized cost constant.
  if (markers_.size() == markers_.capacity()) {
    std::erase_if(markers_, reached);
    markers_.reserve(2 * markers_.size());
  }
  markers_.push_back(std::move(marker));
}

Marker Outstanding::all() {
  markers_ = {join(markers_)};
  return markers_[0];
}

}  // namespace verbatim::gpu
