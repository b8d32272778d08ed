// Reads the text as each kind of file that a scenario may name.
#include "emu/model/ranks.hpp"
#include "study/input/document/document.hpp"
#include "study/input/formats/flow_files.hpp"
#include "study/input/formats/hpcc_files.hpp"
#include "study/input/formats/recording_file.hpp"

namespace verbatim::fuzz {
namespace {

constexpr std::uint32_t kRanks = 4;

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

// Whatever the reader accepts must be able to run to its end.
void run(workloads::Builder builder) {
  builder.end();
  workloads::Traffic traffic = std::move(builder).finish();
  if (std::ranges::any_of(traffic.flows, [](const workloads::Flow& flow) { return flow.bytes > 1 << 16; }))
    return;
  machine::Cluster cluster({fabric::star(kRanks, {})}, 1);
  model::Ranks ranks(cluster, traffic, {}, 0);
  ranks.start();
  while (cluster.scheduler().run(1000)) {
  }
  for (std::size_t part = 0; part < traffic.parts.size(); ++part)
    ensure(ranks.outcomes().parts[part].ended, "every rank ends");
}

void read_table(const std::string& text) try {
  std::vector<std::string> notes;
  const std::string name = "flows.txt";
  const study::FlowFile file{text, name, kRanks, {}, notes};
  workloads::Builder builder(false);
  builder.begin({});
  study::format_of(text, name) == study::FlowFormat::kHtsim ? add_dependent(builder, parse_htsim_flows(file))
                                                            : builder.add_plain(parse_csv_flows(file));
  run(std::move(builder));
} catch (const study::InputError&) {  // NOLINT(bugprone-empty-catch): a refusal is no finding
}

void read_sizes(const std::string& text) try {
  const workloads::SizeDistribution sizes = study::parse_size_distribution(text, "sizes.txt");
  ensure(sizes.quantile(0) <= sizes.quantile(0.999), "quantiles rise");
} catch (const study::InputError&) {  // NOLINT(bugprone-empty-catch): a refusal is no finding
}

void read_recording(const std::string& text) try {
  const workloads::Recording recording = study::parse_recording(text, "traffic.txt");
  if (recording.ranks > kRanks) return;
  workloads::Builder builder(false);
  builder.begin({});
  add_replay(builder, recording, std::array<std::uint32_t, kRanks>{0, 1, 2, 3});
  run(std::move(builder));
} catch (const study::InputError&) {  // NOLINT(bugprone-empty-catch): a refusal is no finding
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string text(data, data + size);
  read_topology(text);
  read_flows(text);
  read_table(text);
  read_sizes(text);
  read_recording(text);
  return 0;
}

}  // namespace verbatim::fuzz
