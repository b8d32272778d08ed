// The settings of a fabric's switches. docs/scenarios.md gives the source of each default. Sizes are in
// bytes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "emu/fabric/kind.hpp"

namespace verbatim::fabric {

class RoutingPolicy;

// The PFC watchdog empties a queue that has been paused for `detect`. For the next `restore`, the queue drops
// whatever arrives while it is paused.
struct WatchdogSpec {
  Time detect = 200ms;
  Time restore = 200ms;
};

struct PfcSpec {
  std::uint8_t priorities = kAllPriorities;  // those that are lossless
  double alpha = 0.125;                      // an ingress may hold this fraction of the free shared buffer
  std::uint64_t resume_offset = 3072;        // a pause is lifted this far below that threshold
  std::optional<std::uint64_t> headroom{};   // of each port; by default, what its link can have in flight
  std::uint16_t quanta = UINT16_MAX;         // the length of a pause, in units of 512 bit times
  std::optional<WatchdogSpec> watchdog{};
};

// ECN marking by random early detection (RED), on the bytes that a departing packet leaves in its queue. The
// probability rises from 0 at `kmin` bytes to `pmax` at `kmax`, and above that it is 1.
struct EcnSpec {
  std::uint64_t kmin = 150'000;
  std::uint64_t kmax = 1'500'000;
  double pmax = 0.2;

  bool should_mark(std::uint64_t queued_bytes, sim::Random& random) const {
    if (queued_bytes <= kmin) return false;
    if (queued_bytes > kmax) return true;
    return random.chance(pmax * static_cast<double>(queued_bytes - kmin) / static_cast<double>(kmax - kmin));
  }
};

// InfiniBand's forward explicit congestion notification (annex A10 of its specification).
struct FecnSpec {
  std::uint64_t threshold = 64 << 10;
  std::uint32_t marking_rate = 7;  // on average, this many packets pass between two marked ones
};

// The settings of a scheduled fabric, in which packets wait in virtual output queues (VOQs) until their
// egress port grants them room. See switches/scheduled_switch.hpp.
struct VoqSpec {
  std::uint32_t cell = 256;                      // the data in one cell
  std::uint64_t credit = 4096;                   // the most bytes in one grant; not a link's credit
  std::optional<std::uint64_t> egress_buffer{};  // of each port and priority; by default, two round trips
  std::uint64_t on_chip = 32 << 20;              // a switch's fast memory for its VOQs
  std::uint64_t deep_memory = std::uint64_t{8} << 30;  // off the chip, and slower
  Time deep_latency = 1us;
  Rate deep_rate = Rate::gbps(4800);
  double speedup = 1.15;  // of the links between switches, which makes up for the cells' headers and padding
  Time timeout = 50us;    // after this a lost data cell is given up, and a lost request or grant is repeated
};

struct SwitchSpec {
  Time latency = 400ns;
  std::uint64_t buffer = 32 << 20;
  double lossy_alpha = 1;  // a lossy queue may hold this multiple of the free shared buffer
  std::optional<PfcSpec> pfc = PfcSpec{};
  std::optional<EcnSpec> ecn = EcnSpec{};
  const Kind* kind = &kind_named("roce");
  std::uint32_t credits = 2048;  // of 64 bytes each, for each port and virtual lane
  std::optional<FecnSpec> fecn{};
  VoqSpec voq{};
  Arbitration arbitration{};
  std::shared_ptr<const RoutingPolicy> routing{};  // null keeps each connection on one path
  Time reroute_delay{};                            // from a link's failure or repair until the routes follow
  std::optional<std::uint32_t> reduction_slots{};  // set if switches can add up packets; see reducer.hpp

  // The set of lossless priorities.
  std::uint8_t lossless_priorities() const { return pfc ? pfc->priorities : 0; }
  std::uint64_t headroom(const LinkSpec& link) const {
    return pfc ? pfc->headroom.value_or(link.headroom(latency)) : 0;
  }
};

}  // namespace verbatim::fabric
