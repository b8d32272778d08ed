// The memory and the queues of one rank's plan.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <vector>

#include "core/detail/mlx5/reduction_queue.hpp"
#include "core/gdaki.hpp"
#include "rank/runner.hpp"
#include "workloads/job.hpp"

namespace verbatim::rank {

class Wiring {
 public:
  // All ranks of the job make theirs together.
  Wiring(gdaki::Bootstrap& world, gdaki::Device device, gdaki::Location location, std::uint32_t rank,
         const workloads::Job& job);

  Task& task() { return task_; }
  // The transport, NIC and doorbell of its queues. Empty if it has none.
  std::string way() const;

 private:
  void open_queues(gdaki::Location location, const workloads::Job& job);
  void connect_queues(gdaki::Bootstrap& world, const workloads::Job& job);
  void map_peers(gdaki::Bootstrap& world, const workloads::Job& job);
  std::uint64_t signal_offset(std::size_t end) const;

  std::uint32_t rank_;
  Task task_;
  gdaki::Device device_;
  gdaki::detail::Block memory_;  // the plan's, and then the signal of each end
  gdaki::Registration registration_;
  std::map<std::size_t, gdaki::Queue> queues_;  // by end
  std::list<gdaki::detail::ReductionQueue> reductions_;
  std::map<std::uint32_t, std::shared_ptr<std::byte>> peers_;  // by rank
};

}  // namespace verbatim::rank
