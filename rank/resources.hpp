// Allocates the memory that one rank needs, creates a queue (a QP with its CQ) for each flow that the rank
// sends or receives, and connects the queues to those of the other ranks. A flow end is this rank's side of
// one flow.
//
// A plan (workloads/plan.hpp) is the list of steps that one rank performs. The job (workloads/job_file.hpp)
// holds the plans of all ranks. The task (runner.hpp) is this rank's plan together with its queues and
// memory.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <vector>

#include "core/detail/mlx5/reduction_queue.hpp"
#include "core/gdaki.hpp"
#include "rank/runner.hpp"
#include "workloads/job_file.hpp"

namespace verbatim::rank {

class Resources {
 public:
  // This is a collective call: all ranks of the job must make it together.
  Resources(gdaki::Bootstrap& world, gdaki::Device device, gdaki::Location location, std::uint32_t rank,
            const workloads::JobFile& job);

  Task& task() { return task_; }
  // Names the transport, NIC and doorbell mode of the rank's queues. It is empty if the rank has no queue.
  std::string describe_transport() const;

 private:
  void create_queues(gdaki::Location location, const workloads::JobFile& job);
  void map_nvlink_peers(gdaki::Bootstrap& world, const workloads::JobFile& job);
  void connect_queues(gdaki::Bootstrap& world, const workloads::JobFile& job);
  // The offset in `memory_` of a flow end's signal counter.
  std::uint64_t signal_offset(std::size_t flow_end) const;

  std::uint32_t rank_;
  Task task_;
  gdaki::Device device_;
  gdaki::detail::MemoryBlock memory_;  // the payload, followed by the signal counter of each flow end
  gdaki::Registration registration_;
  std::map<std::size_t, gdaki::Queue> queues_;  // by flow end
  std::list<gdaki::detail::ReductionQueue> reduction_queues_;
  std::map<std::uint32_t, std::shared_ptr<std::byte>> peer_mappings_;  // by rank, for flows over NVLink
};

}  // namespace verbatim::rank
