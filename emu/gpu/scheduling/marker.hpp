// A marker is a point in a GPU's work that other work can wait for, such as the end of a kernel. Stream
// order, CUDA events and the dependencies in a graph are all built from markers.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "emu/sim/units.hpp"

namespace verbatim::gpu {

class MarkerState {
 public:
  // The simulated time at which the marker was reached, or kNever.
  Time reached_time() const { return time_; }
  // Runs the callbacks. Only the first call has any effect.
  void mark_reached(Time time);
  // Registers a callback for when the marker is reached, which must not have happened yet. The callback
  // receives the time of that.
  void add_callback(std::function<void(Time)> callback) { callbacks_.push_back(std::move(callback)); }

 private:
  Time time_ = kNever;
  std::vector<std::function<void(Time)>> callbacks_;
};

// A null marker counts as reached.
using Marker = std::shared_ptr<MarkerState>;

inline bool is_reached(const Marker& marker) { return !marker || marker->reached_time() != kNever; }

// Calls `callback` when the marker is reached, or immediately if it already has been.
void when_reached(const Marker& marker, std::function<void()> callback);

// Returns a marker that is reached when all of `markers` are.
Marker join(std::span<const Marker> markers);
inline Marker join(std::initializer_list<Marker> markers) { return join(std::span(markers)); }

// Collects the markers of work that may be unfinished, so that a caller can later wait for all of that work.
// The amortized cost of each marker is constant, however many there are.
class PendingMarkers {
 public:
  void add(Marker marker);
  // Returns a marker that is reached when all the markers that have been added so far are.
  Marker join_all();

 private:
  std::vector<Marker> markers_;
};

}  // namespace verbatim::gpu
