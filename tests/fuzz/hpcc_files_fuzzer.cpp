// Reads the text as a topology file and as a flow file.
#include "emu/machine/cluster.hpp"
#include "study/input/document.hpp"
#include "study/input/hpcc_files.hpp"

namespace verbatim::fuzz {
namespace {

void read_topology(const std::string& text) try {
  std::vector<std::string> notes;
  const study::TopologyFile file = study::parse_hpcc_topology(text, "topology.txt", notes);
  // The fabric must take whatever the reader accepts. PFC's headroom is for the scenario's reader to check.
  if (file.topology.nodes() <= 32) const machine::Cluster cluster({file.topology, {.pfc = std::nullopt}}, 1);
} catch (const study::InputError&) {  // NOLINT(bugprone-empty-catch): a refusal is no finding
}

void read_flows(const std::string& text) try {
  study::HostNumbers hosts;
  for (fabric::HostId host = 0; host < 128; ++host) hosts.emplace_back(host);
  hosts.emplace_back();  // a switch
  std::vector<std::string> notes;
  for (const workloads::Flow& flow : study::parse_hpcc_flows(text, "flows.txt", hosts, notes))
    ensure(flow.source != flow.destination && std::max(flow.source, flow.destination) < 128,
           "a flow joins two hosts");
} catch (const study::InputError&) {  // NOLINT(bugprone-empty-catch): a refusal is no finding
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string text(data, data + size);
  read_topology(text);
  read_flows(text);
  return 0;
}

}  // namespace verbatim::fuzz
