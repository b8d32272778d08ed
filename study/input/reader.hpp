// The parts of the scenario reader.
#pragma once

#include <filesystem>

#include "study/input/field.hpp"
#include "study/input/hpcc_files.hpp"
#include "study/scenario.hpp"

namespace verbatim::study {

struct Reader {
  Scenario& scenario;
  std::filesystem::path folder;
  HostNumbers file_hosts{};  // how a flow file's node numbers map to ranks: each host's first

  void read_fabric(const Field& fabric);
  void read_host(const Field& root);
  void read_overrides(const Field& root);
  void read_nic(const Field& root);
  void read_workload(const Field& workload);
  void read_fault(const Field& fault);

  std::uint32_t rank(const Field& field) const;
  std::uint32_t host(const Field& field) const;
  // Notes each of `keys` that is there, so that changing one `kind` is enough.
  void note_unused(const Field& parent, const Words& keys, const std::string& reason);
};

}  // namespace verbatim::study
