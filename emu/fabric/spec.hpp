// The settings of a fabric's switches. docs/scenarios.md gives the source of each default.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "emu/fabric/link/port.hpp"

namespace verbatim::fabric {

class RoutingPolicy;

enum class Kind : std::uint8_t { kRoce, kInfiniBand, kVoq, kNvlink };

struct KindInfo {
  std::string_view key;  // in scenarios
  std::string_view title;
};
inline constexpr std::array<KindInfo, 4> kKinds{
    {{"roce", "RoCE"}, {"infiniband", "InfiniBand"}, {"voq", "a scheduled fabric"}, {"nvlink", "NVLink"}}};
constexpr const KindInfo& info(Kind kind) { return kKinds.at(static_cast<std::size_t>(kind)); }

// A queue that has stood paused for `detect` is emptied, and for `restore` it takes nothing while it is
// paused.
struct WatchdogSpec {
  Time detect = 200ms;
  Time restore = 200ms;
};

struct PfcSpec {
  std::uint8_t priorities = 0xff;
  double alpha = 0.125;  // an ingress may hold this share of the free shared buffer
  std::uint64_t resume_offset = 3072;
  std::optional<std::uint64_t> headroom{};  // per port; by default, what its link can have in flight
  std::uint16_t quanta = UINT16_MAX;
  std::optional<WatchdogSpec> watchdog{};
};

// RED, applied to the bytes that a departing packet leaves in its queue.
struct EcnSpec {
  std::uint64_t kmin = 150'000;
  std::uint64_t kmax = 1'500'000;
  double pmax = 0.2;

  bool marks(std::uint64_t queued, sim::Random& random) const {
    return queued > kmin && (queued > kmax || random.chance(pmax * static_cast<double>(queued - kmin) /
                                                            static_cast<double>(kmax - kmin)));
  }
};

// InfiniBand's marking (annex A10 of its specification).
struct FecnSpec {
  std::uint64_t threshold = 64 << 10;
  std::uint32_t marking_rate = 7;  // on average, so many packets pass between two that are marked
};

// NVLink's buffers are not published. This covers a link's round trip twice, at 5 credits for 288 bytes.
constexpr std::uint32_t nvlink_credits(std::uint64_t round_trip_bytes) {
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(2 * round_trip_bytes / 56 + 128, 1U << 24));
}

struct VoqSpec {
  std::uint32_t cell = 256;  // bytes of data in each
  std::uint64_t credit = 4096;
  std::optional<std::uint64_t> egress_buffer{};  // per port and class; by default, two round trips' worth
  std::uint64_t on_chip = 32 << 20;
  std::uint64_t deep_memory = std::uint64_t{8} << 30;
  Time deep_latency = 1us;
  Rate deep_rate = Rate::gbps(4800);
  double speedup = 1.15;  // of the links between switches, which makes up for the cells' headers and padding
  Time timeout = 50us;    // after which a lost cell is given up, or its request or grant repeated
};

struct SwitchSpec {
  Time latency = 400ns;
  std::uint64_t buffer = 32 << 20;
  double lossy_alpha = 1;
  std::optional<PfcSpec> pfc = PfcSpec{};
  std::optional<EcnSpec> ecn = EcnSpec{};
  Kind kind = Kind::kRoce;
  std::uint32_t credits = 2048;  // of each port and virtual lane
  std::optional<FecnSpec> fecn{};
  VoqSpec voq{};
  Arbitration arbitration{};
  std::shared_ptr<const RoutingPolicy> routing{};  // null keeps each connection on one path
  Time reroute_delay{};
  std::optional<std::uint32_t> reduction_slots{};

  bool uses_credits() const { return kind == Kind::kInfiniBand || kind == Kind::kNvlink; }
  std::uint8_t lossless() const { return pfc ? pfc->priorities : 0; }
  std::uint64_t headroom(const LinkSpec& link) const {
    return pfc ? pfc->headroom.value_or(link.headroom(latency)) : 0;
  }
};

}  // namespace verbatim::fabric
