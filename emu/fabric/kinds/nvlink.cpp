// GPUs joined by NVSwitches. To software, each GPU's NVLink port looks like an InfiniBand NIC.
#include <algorithm>

#include "emu/fabric/kind.hpp"
#include "emu/fabric/switches/credit_switch.hpp"

namespace verbatim::fabric {
namespace {

// NVLink's buffer sizes are not published. This estimate covers a link's round trip twice.
std::uint32_t nvlink_credits(const LinkSpec& link, Time switch_latency) {
  constexpr std::uint64_t kWireBytesPerCredit = 56;  // a full packet of 288 bytes takes 5 credits
  constexpr std::uint64_t kSpareCredits = 128;       // a chosen margin
  constexpr std::uint64_t kMaxCredits = 1U << 24;    // a chosen cap, well within 32 bits
  const std::uint64_t round_trip_bytes = link.rate.bytes_in(2 * link.delay + switch_latency);
  return static_cast<std::uint32_t>(
      std::min(2 * round_trip_bytes / kWireBytesPerCredit + kSpareCredits, kMaxCredits));
}

}  // namespace

Kind nvlink_kind() {
  return {
      .name = "nvlink",
      .title = "NVLink",
      .make_switch_factory = make_simple_factory<CreditSwitch>,
      .link_layer = LinkLayer::kInfiniBand,
      .connects_gpus = true,
      .max_endpoints = 256,
      .endpoint_limit_phrase = "an NVLink domain has",
      .uses_credits = true,
      .credits_for_link = nvlink_credits,
      // An H100 has 18 links of 200 Gb/s. They count as one link, because a GPU spreads its traffic over all.
      .default_link = {.rate = Rate::gbps(3600), .delay = 100ns},
      .default_switch_latency = 130ns,  // taken from InfiniBand
      .default_routing = "spray",
      .default_reduction_slots = 8192,  // a round trip holds more of NVLink's small packets
      .is_reduction_on_by_default = true,
  };
}

}  // namespace verbatim::fabric
