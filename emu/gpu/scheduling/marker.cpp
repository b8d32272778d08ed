#include "emu/gpu/scheduling/marker.hpp"

#include <algorithm>
#include <utility>

namespace verbatim::gpu {

void WorkPoint::reach(Time time) {
  if (time_ != kNever) return;
  time_ = time;
  // Joins may form a chain of any length, so the outermost call works through a list.
  thread_local std::vector<std::pair<std::function<void(Time)>, Time>> due;
  const bool nested = !due.empty();
  for (auto& action : std::exchange(actions_, {})) due.emplace_back(std::move(action), time);
  if (nested) return;
  for (std::size_t next = 0; next < due.size();) {
    const auto [action, when] = std::move(due[next++]);
    action(when);
  }
  due.clear();
}

void when_reached(const Marker& marker, std::function<void()> action) {
  if (reached(marker)) return action();
  marker->then([action = std::move(action)](Time /*time*/) { action(); });
}

Marker join(std::span<const Marker> markers) {
  const auto waiting = static_cast<std::size_t>(std::ranges::count(markers, false, reached));
  if (waiting <= 1) return waiting == 0 ? nullptr : *std::ranges::find(markers, false, reached);
  const Marker all = std::make_shared<WorkPoint>();
  const auto left = std::make_shared<std::size_t>(waiting);
  for (const Marker& marker : markers) {
    if (reached(marker)) continue;
    marker->then([all, left](Time time) {
      if (--*left == 0) all->reach(time);
    });
  }
  return all;
}

void Outstanding::add(Marker marker) {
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
