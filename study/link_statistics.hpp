// How each link of the fabric was used during a run, in total and over time. LinkMonitor collects these
// statistics, and the HTML report draws them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "emu/sim/units.hpp"

namespace verbatim::study {

// The statistics of one direction of a cable. A link is "busy" while it transmits, and "blocked" while a PFC
// pause or a lack of credits stops it. Its queue is the egress queue that feeds it.
struct LinkStatistics {
  // The statistics of one interval of simulated time.
  struct Bin {
    float busy_ns = 0;
    float blocked_ns = 0;
    float queue_peak_bytes = 0;
    float final_queue_bytes = -1;  // The queue's last sampled depth, or negative if the bin has no sample.
  };

  std::uint32_t from = 0;  // The node id of the sender.
  std::uint32_t to = 0;    // The node id of the receiver.
  Rate rate;
  Time busy_time{};
  Time blocked_time{};
  std::uint64_t queue_peak_bytes = 0;
  std::uint64_t drops = 0;
  std::vector<Bin> bins{};
};

// The statistics of all links. All links divide time alike: each has `bin_count` bins, and bin i begins at
// `start + i * bin_width`.
struct FabricStatistics {
  Time start{};  // When the first bin begins, on the same time axis as the result's flows.
  Time bin_width{};
  std::size_t bin_count = 0;
  Time duration{};                      // From `start` to the last event on any link.
  std::vector<LinkStatistics> links{};  // Links that were never used are left out.
  std::vector<std::string> causes{};    // Sentences that explain why the run took as long as it did.
};

}  // namespace verbatim::study
