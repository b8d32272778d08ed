// The topology and flow files of HPCC's ns-3 simulator. Each declares a count and may run on past it, even
// into prose, so what follows the counted lines is ignored.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "emu/fabric/topology/topology.hpp"
#include "workloads/flow.hpp"

namespace verbatim::study {

// By a file's node number; nothing for a switch.
using HostNumbers = std::vector<std::optional<fabric::HostId>>;

struct TopologyFile {
  fabric::Topology topology;
  HostNumbers hosts;  // hosts and switches are each numbered from 0, in the file's order
};

// Both throw InputError, and add to `notes` if they ignore lines that look like data.
TopologyFile parse_hpcc_topology(const std::string& text, const std::string& file,
                                 std::vector<std::string>& notes);
std::vector<workloads::Flow> parse_hpcc_flows(const std::string& text, const std::string& file,
                                              const HostNumbers& hosts, std::vector<std::string>& notes);

}  // namespace verbatim::study
