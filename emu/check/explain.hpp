// Puts what the models report into words.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "emu/check/finding.hpp"
#include "emu/gpu/observer.hpp"
#include "emu/nic/nic.hpp"

namespace verbatim::check {

// Threads that cannot go on, on one rank.
struct Waiting {
  std::uint32_t rank;
  std::string who;  // such as "rank 3 (gather)"
  std::vector<gpu::StuckThreads> gpu_threads;
  bool host_polls;
  bool host_awaits_gpu;
};

Finding explain_hang(const std::vector<Waiting>& ranks, const std::vector<const nic::Nic*>& nics);
Finding explain_fault(std::uint32_t rank, const std::string& who, const gpu::ThreadPlace& place,
                      const gpu::Fault& fault);
Finding explain_error(const nic::QueuePair& qp, const nic::Completion& completion);
// Of a QP's packets; `node` and `reason` are those of the last.
std::string explain_drops(std::uint64_t count, const std::string& node, fabric::DropReason reason);

}  // namespace verbatim::check
