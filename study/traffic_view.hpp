// What a run did to its fabric, for a report.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "emu/sim/units.hpp"

namespace verbatim::study {

// One direction of a cable.
struct LinkUse {
  // Of one stretch of time. The two times are in nanoseconds.
  struct Bin {
    float busy = 0;
    float held = 0;  // by a pause, or for want of credits
    float queue_peak = 0;
    float queue_left = -1;  // at its end; negative if nothing was seen in it
  };
  std::uint32_t from = 0;  // nodes
  std::uint32_t to = 0;
  Rate rate;
  Time busy{};
  Time held{};
  std::uint64_t queue_peak = 0;
  std::uint64_t drops = 0;
  std::vector<Bin> bins{};
};

struct TrafficView {
  Time start{};  // of the first bin, as the result counts time
  Time bin{};
  std::size_t bins = 0;
  Time duration{};
  std::vector<LinkUse> links;  // those that were used
  std::vector<std::string> causes;
};

}  // namespace verbatim::study
