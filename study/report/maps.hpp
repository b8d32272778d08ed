// Pictures of a whole cluster. Where it is large, neighbours are drawn as one.
#pragma once

#include <string>

#include "study/report/report.hpp"

namespace verbatim::study {

std::string topology_map(const Scenario& scenario, const TrafficView& view);
std::string traffic_matrix(const Scenario& scenario, const Result& result);

}  // namespace verbatim::study
