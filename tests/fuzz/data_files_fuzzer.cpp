// Fuzzes the parsers of the data files that a scenario may name. Each input goes to every parser. A parser
// may refuse the input with an InputError, but the simulator must be able to use whatever a parser accepts.
#include "emu/model/ranks.hpp"
#include "study/input/errors.hpp"
#include "study/input/formats/flow_files.hpp"
#include "study/input/formats/hpcc_files.hpp"
#include "study/input/formats/recording_file.hpp"
#include "study/input/formats/size_distribution.hpp"

namespace verbatim::fuzz {
namespace {

constexpr std::uint32_t kRanks = 4;
constexpr std::uint64_t kSeed = 1;

// Runs the traffic on a small cluster and checks that it ends. Large flows would take too long, and are
// skipped.
void run_to_end(workloads::Builder builder) {
  constexpr std::uint64_t kMaxBytesToRun = 1 << 16;
  constexpr int kEventsPerStep = 1000;
  builder.end_workload();
  workloads::Traffic traffic = std::move(builder).finish();
  const auto is_large = [](const workloads::Flow& flow) { return flow.bytes > kMaxBytesToRun; };
  if (std::ranges::any_of(traffic.flows, is_large)) return;
  machine::Cluster cluster({.topology = fabric::star(kRanks, {})}, kSeed);
  model::Ranks ranks(cluster, traffic, /*transport=*/{}, /*owner=*/0);
  ranks.start();
  while (cluster.scheduler().run(kEventsPerStep)) {
  }
  for (std::size_t part = 0; part < traffic.parts.size(); ++part)
    ensure(ranks.outcomes().parts[part].has_ended, "every rank ends");
}

// HPCC's ns-3 simulator and htsim are other network simulators, whose file formats Verbatim reads.
void fuzz_hpcc_topology(const std::string& text) {
  constexpr std::uint32_t kMaxNodesToBuild = 32;
  std::vector<std::string> notes;
  const study::HpccTopology file = study::parse_hpcc_topology(text, "topology.txt", notes);
  if (file.topology.node_count() > kMaxNodesToBuild) return;
  // PFC is off, because its buffer headroom may not fit in the switches of this topology. The scenario reader
  // checks for that, but this parser does not.
  const machine::Cluster cluster({.topology = file.topology, .switches = {.pfc = std::nullopt}}, kSeed);
}

void fuzz_hpcc_flows(const std::string& text) {
  constexpr fabric::HostId kHosts = 128;
  study::HpccNodeMap nodes;
  for (fabric::HostId host = 0; host < kHosts; ++host) nodes.emplace_back(host);
  nodes.emplace_back(std::nullopt);  // The last node is a switch.
  std::vector<std::string> notes;
  for (const workloads::Flow& flow : study::parse_hpcc_flows(text, "flows.txt", nodes, notes)) {
    ensure(flow.source != flow.destination && flow.source < kHosts && flow.destination < kHosts,
           "a flow joins two hosts");
  }
}

void fuzz_csv_or_htsim_flows(const std::string& text) {
  std::vector<std::string> notes;
  const std::string name = "flows.txt";
  const study::FlowFile file{.text = text, .name = name, .rank_count = kRanks, .notes = notes};
  workloads::Builder builder(/*has_payload=*/false);
  builder.begin_workload({});
  if (study::detect_flow_format(text, name) == study::FlowFormat::kHtsim) {
    add_dependent_flows(builder, parse_htsim_flows(file));
  } else {
    builder.add_plain_flows(parse_csv_flows(file));
  }
  run_to_end(std::move(builder));
}

void fuzz_size_distribution(const std::string& text) {
  const workloads::SizeDistribution sizes = study::parse_size_distribution(text, "sizes.txt");
  ensure(sizes.quantile(0) <= sizes.quantile(0.999), "quantiles do not decrease");
}

void fuzz_recording(const std::string& text) {
  const workloads::Recording recording = study::parse_recording(text, "traffic.txt");
  if (recording.rank_count > kRanks) return;
  workloads::Builder builder(/*has_payload=*/false);
  builder.begin_workload({});
  add_replay(builder, recording, std::array<std::uint32_t, kRanks>{0, 1, 2, 3});
  run_to_end(std::move(builder));
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string text(data, data + size);
  for (const auto fuzz_parser : {fuzz_hpcc_topology, fuzz_hpcc_flows, fuzz_csv_or_htsim_flows,
                                 fuzz_size_distribution, fuzz_recording}) {
    try {
      fuzz_parser(text);
    } catch (const study::InputError&) {  // NOLINT(bugprone-empty-catch): refusing the input is correct
    }
  }
  return 0;
}

}  // namespace verbatim::fuzz
