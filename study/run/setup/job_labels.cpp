#include "study/run/setup/job_labels.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace verbatim::study {

bool JobLabels::has_user_command() const {
  return std::ranges::any_of(labels_,
                             [](const JobLabel& label) { return label.command_workload.has_value(); });
}

std::string JobLabels::describe_job(std::uint32_t job, std::uint32_t rank, pid_t pid) const {
  if (job >= labels_.size()) return {};
  const JobLabel& label = labels_[job];
  std::string programs = device_users_ != nullptr ? device_users_->programs(job, rank, pid) : "";
  if (programs.empty() || programs == label.program) return label.workload_name;
  // `verbatim exec` names the workload after the launched program, and a wrapper's name is of no interest.
  if (label.workload_name == label.program) return programs;
  return label.workload_name + ": " + programs;
}

std::string JobLabels::describe_rank(std::uint32_t job, std::uint32_t rank, pid_t pid) const {
  const std::string description = describe_job(job, rank, pid);
  if (description.empty()) return fmt::format("rank {}", rank);
  return fmt::format("rank {} ({})", rank, description);
}

}  // namespace verbatim::study
