// Parses the topology and flow files of HPCC's ns-3 simulator.
//
// Each file declares how many links or flows it has. HPCC's own samples go on past that count, with more data
// or with prose, so the parsers ignore the rest. They add a remark to `notes` if the rest looks like data.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "emu/fabric/topology/topology.hpp"
#include "workloads/flow.hpp"

namespace verbatim::study {

// HPCC numbers hosts and switches in one sequence. This table maps such a node number to Verbatim's number
// for the host. The entry of a switch is empty.
using HpccNodeMap = std::vector<std::optional<fabric::HostId>>;

struct HpccTopology {
  fabric::Topology topology;  // Hosts and switches are each numbered from 0, in the file's order.
  HpccNodeMap hosts;
};

// Both functions throw InputError.
HpccTopology parse_hpcc_topology(const std::string& text, const std::string& file_name,
                                 std::vector<std::string>& notes);
std::vector<workloads::Flow> parse_hpcc_flows(const std::string& text, const std::string& file_name,
                                              const HpccNodeMap& hosts, std::vector<std::string>& notes);

}  // namespace verbatim::study
