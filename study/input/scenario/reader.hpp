// The parts of the scenario reader.
#pragma once

#include <filesystem>
#include <map>

#include "study/input/document/field.hpp"
#include "study/input/formats/hpcc_files.hpp"
#include "study/scenario.hpp"

namespace verbatim::study {

struct Reader {
  Scenario& scenario;
  std::filesystem::path folder;
  Snapshot* snapshot;
  HostNumbers file_hosts{};  // how a flow file's node numbers map to ranks: each host's first
  double flows = 0;          // these four of the workloads so far
  double messages = 0;
  double time_ns = 0;
  std::uint32_t switch_groups = 0;
  std::vector<double> ends_ns{};  // by workload: when its waits are over, with those of the ones before it

  void read_fabric(const Field& fabric);
  void read_topology(const Field& fabric);
  void read_switches(const Field& fabric);
  void read_host(const Field& root);
  void read_overrides(const Field& root);
  void read_nic(const Field& root);
  void read_workload(const Field& workload);
  void read_fault(const Field& fault);

  struct File {
    std::string text;
    std::string name;
  };
  File open(const Field& name);
  std::uint32_t rank(const Field& field) const { return rank(field, field.text()); }
  std::uint32_t rank(const Field& field, std::string_view text) const;
  // `all`, a range such as 0..7, or a list of ranks and ranges.
  std::vector<std::uint32_t> ranks(const Field& field) const;
  std::uint32_t host(const Field& field) const;
  // Notes each of `keys` that is there, so that changing one `kind` is enough.
  void note_unused(const Field& parent, const Words& keys, const std::string& reason);
  // The same, for keys of another kind of fabric.
  void note_foreign(const Field& parent, const Words& keys);
  // Of a map whose `kind` is one of `keys`. Allows the keys of all, and notes those of the others.
  std::string_view read_kind(const Field& map, const std::map<std::string_view, Words>& keys,
                             std::string_view fallback, std::string_view what);
};

std::uint32_t read_mtu(const Field& field);
// Fills in what is left out from `usual`.
fabric::LinkSpec read_link_spec(const Field& map, const fabric::LinkSpec& usual);
fabric::Topology read_graph(const Field& links, const fabric::LinkSpec& usual);
// `false`, or the map that `true` is short for.
bool enabled(const Field& field, const Words& keys);

}  // namespace verbatim::study
