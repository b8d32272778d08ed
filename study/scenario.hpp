// A scenario describes one experiment: a cluster, the workloads that run on it, the faults to inject and the
// expectations that the result must meet. study/input/ reads a YAML file into these validated structs, and
// study/run/ and study/hardware/ run them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "emu/check/finding.hpp"
#include "emu/machine/spec.hpp"
#include "study/input/document/document.hpp"
#include "study/input/formats/result_file.hpp"
#include "study/input/scenario/expectation.hpp"
#include "study/input/text/text_file.hpp"
#include "workloads/builder.hpp"

namespace verbatim::study {

// What executes a built-in workload: a CUDA kernel, a host thread, or a `model` rank, which is an object
// inside the simulator that drives the NIC directly and moves no payload. kAuto depends on whether CUDA is
// available.
enum class RunOn : std::uint8_t { kGpu, kCpu, kModel, kAuto };

// A user's command, which is launched once for each of `ranks`.
struct Program {
  std::vector<std::string> command;
  std::vector<std::uint32_t> ranks;
  std::map<std::string, std::string> environment;
  // Variables that the scenario passes on from Verbatim's own environment, but that are not set there.
  std::vector<std::string> unset_variables;
  std::filesystem::path directory;
  std::vector<std::filesystem::path> ptx_paths;  // Where to find the PTX of the program's kernels.
};

// What is needed to compute the bandwidths of one collective, as nccl-tests defines them: algbw is `bytes`
// divided by the duration, and busbw is algbw times `bus_factor`.
struct CollectiveSize {
  double bytes;
  double bus_factor;
};

// One entry of a scenario's `workloads`: either built-in traffic or a user's command.
struct Workload {
  std::string name;
  std::string location;  // Where the scenario defines the workload, for error messages.
  RunOn run_on = RunOn::kGpu;
  std::vector<std::uint32_t> ranks;  // The ranks that take part, sorted.
  workloads::WorkloadOptions setting;
  std::uint32_t repeat = 1;
  std::optional<CollectiveSize> collective_size;  // Set only for a collective.

  // Exactly one of the next three members is used.
  std::vector<workloads::Flow> flows;               // Independent flows.
  std::function<void(workloads::Builder&)> script;  // Adds dependent steps, as in a collective.
  std::optional<Program> program;

  // Adds the traffic of a built-in workload. Without NVLink, traffic inside a host uses the NICs too.
  void add_to(workloads::Builder& builder, bool has_nvlink) const;
};

// One entry of a scenario's `faults`.
struct Fault {
  // Begins the fault once `host` has sent `bytes` of payload.
  struct ByteTrigger {
    std::uint32_t host;
    std::uint64_t bytes;
  };
  enum class Kind : std::uint8_t {
    kOutage,         // `links` go down, and `nics` lose their IPv4 GIDs.
    kImpairment,     // `links` get `loss`, `corruption` and `rate`.
    kStuckReceiver,  // `nics` stop draining their receive buffers.
    kStaticRoute,    // The switch `route_switch` sends packets for `nics` over the first of `links`.
  };

  std::string location;  // Where the scenario defines the fault, for messages.
  Kind kind = Kind::kOutage;
  std::vector<std::size_t> links;  // Indexes into the topology's links.
  double loss = 0;                 // A probability for each packet.
  double corruption = 0;           // A probability for each packet.
  std::optional<Rate> rate;
  fabric::NodeId route_switch = 0;
  std::vector<fabric::HostId> nics;
  Time at{};                         // When the fault begins, counted from the run's first doorbell.
  std::optional<ByteTrigger> after;  // If set, this replaces `at`.
  std::optional<Time> duration;      // If unset, the fault lasts to the end of the run.
};

// Counts the parts that the fabric is built of.
struct Inventory {
  std::uint64_t switches = 0;
  std::uint64_t switch_ports = 0;
  std::uint64_t cables = 0;
  std::uint64_t nics = 0;
  // These totals are set only if the scenario gives the cost or the power of each part.
  std::optional<double> cost;
  std::optional<double> power_w;
};

struct Scenario {
  std::uint64_t seed = 1;
  bool is_checker_on = true;  // Whether emu/check/ looks for misuse of queues and memory.
  machine::ClusterSpec cluster;
  Inventory inventory;
  workloads::TransportOptions transport;
  std::vector<Workload> workloads;
  std::vector<Fault> faults;
  // Overrides of severities, by rule name.
  std::map<std::string, check::Severity, std::less<>> rule_severities;
  std::vector<Expectation> expectations;
  std::vector<std::string> notes;  // Remarks for the user, which the result repeats.
  // Other files that the scenario names and that were read with it.
  std::vector<std::filesystem::path> input_files;
  Node resolved_document;      // The scenario's document, with every default filled in.
  SavedOptions saved_options;  // Empty unless the scenario was read from a result file.
};

// What the caller changes about a scenario, and about how it is read.
struct Overrides {
  std::vector<std::string> settings{};  // Each has the form KEY=VALUE, as for --set.
  std::optional<std::uint64_t> seed{};
  bool workloads_required = true;
  // False if a command replaces the scenario's workloads, or a launcher starts them on other machines.
  bool runs_workloads_locally = true;
  FileSnapshot* snapshot = nullptr;  // Caches the files that are read. If null, each is read from disk.
};

// Both functions throw InputError. Given a result file, they read the scenario that is stored in it. Paths in
// the scenario are relative to `file`.
Scenario load_scenario(const std::filesystem::path& file, const Overrides& overrides = {});
Scenario parse_scenario(const std::string& text, const std::filesystem::path& file,
                        const Overrides& overrides = {});

}  // namespace verbatim::study
