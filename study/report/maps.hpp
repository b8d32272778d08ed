// Pictures of a whole cluster for a run's HTML report. In a large cluster, neighbouring nodes or ranks are
// drawn as one.
#pragma once

#include <string>

#include "study/report/report.hpp"

namespace verbatim::study {

// The hosts, switches and cables, with each cable coloured by how busy it was.
std::string draw_topology_map(const Scenario& scenario, const FabricStatistics& statistics);
// A heat map of the bytes that each rank sent to each other rank. It is empty if no bytes were sent.
std::string draw_traffic_matrix(const Scenario& scenario, const Result& result);

}  // namespace verbatim::study
