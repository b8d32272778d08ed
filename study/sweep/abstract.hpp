// What a sweep keeps of a run. Its file is written last, so it also marks the run as done.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "study/report/report.hpp"

namespace verbatim::study {

struct Abstract {
  std::uint64_t inputs = 0;  // the fingerprint of all that the run depends on
  ExitStatus status = kCannotRun;
  std::string reasons{};
  std::string digest{};  // empty if it has no result
  // By their columns' names: the metrics of the run and of its workloads, and the inventory.
  std::vector<std::pair<std::string, std::optional<double>>> figures{};
  std::vector<double> quantiles{};
  std::vector<std::string> causes{};

  std::optional<double> figure(std::string_view name) const;
};

Abstract abstract_of(const Report& report, std::uint64_t inputs);
void store(const std::filesystem::path& file, const Abstract& abstract);
// Nothing if the file is missing, damaged, or of other inputs.
std::optional<Abstract> load_abstract(const std::filesystem::path& file, std::uint64_t inputs);

}  // namespace verbatim::study
