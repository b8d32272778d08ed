// The readers of a scenario's sections, each defined in the read_*.cpp file of its name. parse_scenario() in
// read_scenario.cpp calls them. docs/scenarios.md describes the keys, and scenarios/schema.json lists them
// for editors. Every function throws InputError.
#pragma once

#include "study/input/scenario/read_context.hpp"

namespace verbatim::study {

// These are called in this order, and each may use what the earlier ones have put into context.scenario.
// `root` is the whole scenario.
void read_host(ReadContext& context, const Field& root);
void read_fabric(ReadContext& context, const Field& fabric);
void read_host_overrides(ReadContext& context, const Field& root);
void read_nic(ReadContext& context, const Field& root);
void read_workload(ReadContext& context, const Field& field);
void read_fault(ReadContext& context, const Field& field);

// read_fabric() calls these two with its own map.
void read_topology(ReadContext& context, const Field& fabric);
void read_switches(ReadContext& context, const Field& fabric);

// Reads the `links` of a topology of kind `custom`.
fabric::Topology read_custom_topology(const Field& links, const fabric::LinkSpec& default_link);
// Reads the `rate` and `delay` of a map.
fabric::LinkSpec read_link_spec(const Field& map, const fabric::LinkSpec& defaults);
std::uint32_t read_mtu(const Field& field);

// Whether one end of the link is a NIC.
bool is_host_link(const fabric::Topology& topology, const fabric::Topology::Link& link);

}  // namespace verbatim::study
