// A kind of fabric, such as RoCE or InfiniBand, described in one place. The rest of Verbatim asks a kind what
// it does, and never which kind it is.
//
// To add a kind, write kinds/NAME.cpp with a function `Kind NAME_kind()`. The build finds it, and scenarios
// can then say `fabric.kind: NAME`. A protocol with headers of its own also adds a Framing (packet/route.hpp)
// or a body (packet/packet.hpp).
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "emu/fabric/link/link_spec.hpp"
#include "emu/fabric/link/node.hpp"

namespace verbatim::fabric {

class Routing;
class Switch;
struct SwitchSpec;

// What the switches of one fabric are built from. The references outlive the switches.
struct SwitchEnvironment {
  const SwitchSpec& spec;
  Routing& routing;
  std::uint32_t hosts;
  Time longest_link_delay;
  std::function<void()> report_deadlocks;
};

// Makes the switches of one fabric, and keeps what they share.
class SwitchFactory {
 public:
  virtual ~SwitchFactory() = default;
  // Called in order of `id`.
  virtual std::unique_ptr<Switch> make_switch(Context& context, NodeId id) = 0;
  // The link to build between two switches, given the one in the topology. A scheduled fabric makes it
  // faster.
  virtual LinkSpec link_between_switches(const LinkSpec& link) const { return link; }
};

struct Kind {
  std::string_view name;   // in scenarios
  std::string_view title;  // in reports
  std::unique_ptr<SwitchFactory> (*make_switch_factory)(const SwitchEnvironment& environment);

  // Endpoints.
  LinkLayer link_layer = LinkLayer::kEthernet;
  // The endpoints are the GPUs themselves, and not NICs. Each GPU has one port with no PCIe in between, and
  // packets are NVLink's, with a fixed MTU.
  bool connects_gpus = false;
  std::uint32_t max_endpoints = UINT32_MAX;
  std::string_view endpoint_limit_phrase{};  // for the error message, in which "at most N" follows it

  // Links and switches. These decide which keys of a scenario apply.
  bool uses_credits = false;  // on the links to hosts; otherwise those have PFC, and switches mark with ECN
  // If set, gives the credits that a link needs. Otherwise the scenario sets `credits` and `fecn`.
  std::uint32_t (*credits_for_link)(const LinkSpec& link, Time switch_latency) = nullptr;
  bool has_shared_buffer = false;  // packets wait at the egress, in a buffer with dynamic thresholds
  bool has_voqs = false;           // packets wait at the ingress, in virtual output queues
  bool can_be_partitioned = true;  // a switch learns about other switches only from packets

  // Defaults. An empty name, or 0 slots, means that the kind lacks the feature.
  LinkSpec default_link{};
  Time default_switch_latency = 400ns;
  std::string_view default_routing = "ecmp";
  Time default_flowlet_gap{};
  std::string_view congestion_control{};  // the one that `congestion_control: true` means
  bool is_congestion_control_on_by_default = false;
  std::uint32_t default_reduction_slots = 1024;  // sums in progress at one switch; an estimate
  bool is_reduction_on_by_default = false;
};

std::span<const Kind> kinds();
// The name must be that of a kind.
const Kind& kind_named(std::string_view name);

}  // namespace verbatim::fabric
