// A scenario, read and checked.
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

enum class RunOn : std::uint8_t { kGpu, kCpu, kModel, kAuto };

struct Program {
  std::vector<std::string> command;
  std::vector<std::uint32_t> ranks;
  std::map<std::string, std::string> environment;
  std::vector<std::string> unset_variables;  // that it was to take from Verbatim's own environment
  std::filesystem::path directory;
  std::vector<std::filesystem::path> ptx;
};

// Of one collective, as nccl-tests counts.
struct Bandwidth {
  double bytes;
  double bus_factor;
};

struct Workload {
  std::string name;
  std::string place;
  RunOn run_on = RunOn::kGpu;
  std::vector<std::uint32_t> ranks;  // that take part, sorted
  workloads::Setting setting;
  std::uint32_t repeat = 1;
  std::optional<Bandwidth> bandwidth;

  // One of these three.
  std::vector<workloads::Flow> flows;
  std::function<void(workloads::Builder&)> script;
  std::optional<Program> program;

  void add_to(workloads::Builder& builder, bool has_nvlink) const;
};

struct Fault {
  struct Sent {
    std::uint32_t host;
    std::uint64_t bytes;
  };
  enum class Kind : std::uint8_t { kOutage, kImpairment, kStuckReceiver, kStaticRoute };
  std::string place;
  Kind kind = Kind::kOutage;
  std::vector<std::size_t> links;
  double loss = 0;  // these three are the impairment
  double corruption = 0;
  std::optional<Rate> rate;
  fabric::NodeId route_at = 0;
  // Those that are stuck, or that the route leads to, or that lose their IPv4 GIDs during the outage.
  std::vector<fabric::HostId> nics;
  Time at{};  // counted from the first doorbell
  std::optional<Sent> after;
  std::optional<Time> duration;
};

// What the fabric is built of. The last two only if the scenario has unit figures for them.
struct Inventory {
  std::uint64_t switches = 0;
  std::uint64_t switch_ports = 0;
  std::uint64_t cables = 0;
  std::uint64_t nics = 0;
  std::optional<double> cost;
  std::optional<double> power_w;
};

struct Scenario {
  std::uint64_t seed = 1;
  bool checker = true;
  machine::ClusterSpec cluster;
  Inventory inventory;
  workloads::Transport transport;
  std::vector<Workload> workloads;
  std::vector<Fault> faults;
  std::map<std::string, check::Severity, std::less<>> rules;
  std::vector<Expectation> expectations;
  std::vector<std::string> notes;
  std::vector<std::filesystem::path> files;  // that it names, and that were read
  Node resolved;                             // with every default filled in
  SavedOptions saved_options;                // if it was read from a result
};

struct Overrides {
  std::vector<std::string> settings{};  // KEY=VALUE
  std::optional<std::uint64_t> seed{};
  bool workloads_required = true;
  bool runs_here = true;  // not so if a command takes the place of its workloads, or a launcher spreads them
  Snapshot* snapshot = nullptr;  // without one, files are read afresh
};

// Both throw InputError. A result file is read as the scenario that it holds. Paths are relative to `file`.
Scenario load_scenario(const std::filesystem::path& file, const Overrides& overrides = {});
Scenario parse_scenario(const std::string& text, const std::filesystem::path& file,
                        const Overrides& overrides = {});

}  // namespace verbatim::study
