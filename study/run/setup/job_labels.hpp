// Names the processes of a run in findings. A job is one launched process together with its descendants, and
// jobs are numbered in the order of their launch.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "emu/supervisor/device_users.hpp"

namespace verbatim::study {

struct JobLabel {
  std::string workload_name;  // If the job runs several built-in workloads, this lists them all.
  // If the job is a user's command, this is the index of its workload. It is unset for a job that runs
  // built-in workloads.
  std::optional<std::size_t> command_workload{};
  std::string program{};  // The program that was launched, which may be a wrapper such as sh.
};

class JobLabels {
 public:
  // Labels the next job.
  void add(JobLabel label) { labels_.push_back(std::move(label)); }
  // Lets descriptions name the programs that used a device, which may differ from the launched one.
  void set_device_users(const supervisor::DeviceUsers* device_users) { device_users_ = device_users; }

  const std::vector<JobLabel>& all() const { return labels_; }
  bool has_user_command() const;
  // Returns the workload's index if `job` is a user's command. Any other number gives nothing.
  std::optional<std::size_t> command_workload(std::uint32_t job) const {
    return job < labels_.size() ? labels_[job].command_workload : std::nullopt;
  }

  // Returns the job's workload and the programs behind its wrapper, as in "train: python3", or "" for an
  // unknown job. A nonzero `pid` selects the program of that process.
  std::string describe_job(std::uint32_t job, std::uint32_t rank, pid_t pid = 0) const;
  // Returns the same with the rank, as in "rank 3 (train: python3)".
  std::string describe_rank(std::uint32_t job, std::uint32_t rank, pid_t pid = 0) const;

 private:
  std::vector<JobLabel> labels_;
  const supervisor::DeviceUsers* device_users_ = nullptr;
};

}  // namespace verbatim::study
