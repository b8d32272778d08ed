// What a sweep keeps of a run. Its file is written last, so it also marks the run as done.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "study/report/report.hpp"

namespace verbatim::study {

struct Abstract {
  ExitStatus status = kCannotRun;
  std::string reasons{};
  std::string digest{};  // empty if it has no result
  // By their columns' names: the metrics of the run and of its workloads, and the inventory.
  std::vector<std::pair<std::string, std::optional<double>>> figures{};
  std::vector<double> quantiles{};
  std::vector<std::string> causes{};
  std::set<std::string> warnings{};  // their rules

  std::optional<double> figure(std::string_view name) const;
};

// What decided a run, and so whether a later sweep may use it.
struct Provenance {
  std::uint64_t inputs = 0;  // the fingerprint of the scenario, its tables, the flags and Verbatim itself
  std::uint64_t stamp = 0;   // random, to tell two runs of one point apart
  bool is_final = false;     // it ran to its end, its set-up was right, and all that it read is known
  std::uint64_t environment = 0;  // these two are of its processes
  std::vector<supervisor::FileState> files{};

  bool still_holds(std::uint64_t present_environment) const;
};

struct StoredRun {
  Abstract abstract;
  Provenance provenance;
};

Abstract abstract_of(const Report& report);
Provenance provenance_of(const Result& result, std::uint64_t inputs, std::uint64_t environment);
void store(const std::filesystem::path& file, const StoredRun& run);
// Nothing if the file is missing, damaged, or of other inputs.
std::optional<StoredRun> load_run(const std::filesystem::path& file, std::uint64_t inputs);

}  // namespace verbatim::study
