// Flows and flow sizes in other tools' files. All throw InputError.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "workloads/patterns.hpp"

namespace verbatim::study {

enum class FlowFormat : std::uint8_t { kHpcc, kHtsim, kCsv };
FlowFormat format_of(const std::string& text, const std::string& file);

struct FlowFile {
  const std::string& text;
  const std::string& name;
  std::uint32_t ranks;
  workloads::Flow shape;  // for what the file leaves out
  std::vector<std::string>& notes;
  std::uint32_t gpus = 1;  // in each host
};

// A table whose header names its columns.
std::vector<workloads::Flow> parse_csv_flows(const FlowFile& file);
// A connection matrix. The flows come in an order in which each follows those that trigger it.
std::vector<workloads::DependentFlow> parse_htsim_flows(const FlowFile& file);
// Lines of a size and the share of flows that are no larger, in percent or from 0 to 1. `unit_bytes` is what
// a size of 1 stands for, if the scenario says so.
workloads::SizeDistribution parse_size_distribution(const std::string& text, const std::string& file,
                                                    std::optional<std::uint64_t> unit_bytes = {});

// These three throw ValueError.
std::uint64_t parse_flow_size(std::string_view text);
std::uint32_t parse_rank(std::string_view text, std::uint32_t ranks);
void check_ends(const workloads::Flow& flow);

}  // namespace verbatim::study
