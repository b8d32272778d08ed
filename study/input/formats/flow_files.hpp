// Reads the file of flows that a workload names with `file`. The file is a CSV table, a connection matrix of
// the htsim simulator, or a flow file of HPCC's ns-3 simulator (see hpcc_files.hpp). docs/workloads.md
// describes the formats.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "workloads/patterns.hpp"

namespace verbatim::study {

enum class FlowFormat : std::uint8_t { kHpcc, kHtsim, kCsv };

// Recognizes the format from the first lines. Any text that is neither HPCC's nor htsim's counts as CSV.
FlowFormat detect_flow_format(const std::string& text, const std::string& file_name);

// A flow file, and what its parser needs to know about the scenario.
struct FlowFile {
  const std::string& text;
  const std::string& name;
  std::uint32_t rank_count;
  std::uint32_t gpus_per_host = 1;
  // Each flow starts as a copy of this one. The file's start times are added to its start time.
  workloads::Flow default_flow{};
  // The parser appends remarks for the user that are not errors.
  std::vector<std::string>& notes;
};

// Parses a table whose header names its columns. Throws InputError.
std::vector<workloads::Flow> parse_csv_flows(const FlowFile& file);
// Parses a connection matrix. Each flow comes after the flows that trigger it. Throws InputError.
std::vector<workloads::DependentFlow> parse_htsim_flows(const FlowFile& file);

// The parsers share these three checks, which throw ValueError.
std::uint64_t parse_flow_size(std::string_view text);
std::uint32_t parse_rank(std::string_view text, std::uint32_t rank_count);
void check_distinct_ends(const workloads::Flow& flow);

}  // namespace verbatim::study
