// Points in a GPU's work that others can wait for.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "emu/sim/units.hpp"

namespace verbatim::gpu {

class WorkPoint {
 public:
  // kNever until it has been reached.
  Time time() const { return time_; }
  void reach(Time time);
  // Only before it has been reached.
  void then(std::function<void(Time)> action) { actions_.push_back(std::move(action)); }

 private:
  Time time_ = kNever;
  std::vector<std::function<void(Time)>> actions_;
};

// A null one has always been reached.
using Marker = std::shared_ptr<WorkPoint>;
inline bool reached(const Marker& marker) { return !marker || marker->time() != kNever; }
// Calls `action` at once if the marker has been reached.
void when_reached(const Marker& marker, std::function<void()> action);
// It is reached with the last of them.
Marker join(std::span<const Marker> markers);
inline Marker join(std::initializer_list<Marker> markers) { return join(std::span(markers)); }

// Work that may still be under way. It takes constant time for each marker, however many there are.
class Outstanding {
 public:
  void add(Marker marker);
  Marker all();

 private:
  std::vector<Marker> markers_;
};

}  // namespace verbatim::gpu
