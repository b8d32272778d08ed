// The state and the helpers that the readers of a scenario's sections share. The readers themselves are
// declared in sections.hpp.
#pragma once

#include <filesystem>
#include <map>

#include "study/input/document/field.hpp"
#include "study/input/formats/hpcc_files.hpp"
#include "study/scenario.hpp"

namespace verbatim::study {

// A file that the scenario names, such as a topology or a table of flows.
struct DataFile {
  std::string text;
  std::string name;
};

// Sums over the workloads that have been read so far, which are checked against limits.hpp. They are doubles
// so that a product of the user's numbers cannot overflow.
struct WorkloadTotals {
  double flows = 0;
  double messages = 0;
  double wait_ns = 0;                  // The simulated time spent computing and waiting.
  std::uint32_t reduction_groups = 0;  // The groups of ranks whose all-reduce runs in the switches.
};

// For each value that a map's `kind` may have, the other keys that this kind uses.
using KeysByKind = std::map<std::string_view, Words>;

// The methods throw InputError.
struct ReadContext {
  Scenario& scenario;            // The result, which each reader adds to.
  std::filesystem::path folder;  // Relative paths start from the folder of the scenario file.
  FileSnapshot* snapshot;        // If null, files are read from disk.
  // Maps the node numbers in an HPCC flow file to ranks. A host maps to its first rank.
  HpccNodeMap rank_of_hpcc_node{};
  WorkloadTotals totals{};
  // For each built-in workload, the earliest time at which it can end, if its traffic takes no time.
  std::vector<double> earliest_end_ns{};

  // Reads the file that `path` names, and adds the file to scenario.input_files.
  DataFile read_file(const Field& path);

  // These three check their numbers against the topology.
  std::uint32_t read_host_index(const Field& field) const;
  std::uint32_t read_rank(const Field& field) const;
  // Accepts `all`, a range such as 0..7, or a list of ranks and ranges.
  std::vector<std::uint32_t> read_rank_list(const Field& field) const;

  // Adds the note "unused, since REASON" for each of `keys` that the map has. An unused key is not an error,
  // so that a user can change one `kind` and leave the other keys in place.
  void note_unused(const Field& map, const Words& keys, const std::string& reason);
  // Does the same for keys that belong to another kind of fabric.
  void note_unused_by_fabric(const Field& map, const Words& keys);

  // Reads the `kind` of a map. Accepts the keys of all kinds, and notes those that the chosen kind does not
  // use. `kind` is required if `default_kind` is empty. `subject` names the map in notes, as in "the
  // routing".
  std::string_view read_kind(const Field& map, const KeysByKind& keys_by_kind, std::string_view default_kind,
                             std::string_view subject);
};

// Appends those of `more` that `keys` does not have yet.
void append_new_keys(Words& keys, const Words& more);

}  // namespace verbatim::study
