// Words the findings for GPU faults, error completions and dropped packets. These need no checker, and so are
// reported in every run.
#pragma once

#include <cstdint>
#include <string>

#include "emu/check/finding.hpp"
#include "emu/gpu/observer.hpp"
#include "emu/nic/nic.hpp"

namespace verbatim::check {

// Returns text such as "block 0 thread 3 of send at put.cu:41".
std::string describe_thread(const gpu::ThreadPlace& thread);
// Fills in the finding's rank, block, thread, file and line.
void set_location(Finding& finding, std::uint32_t rank, const gpu::ThreadPlace& thread);

// `rank_name` is text such as "rank 3 (gather)".
Finding explain_fault(std::uint32_t rank, const std::string& rank_name, const gpu::ThreadPlace& thread,
                      const gpu::Fault& fault);
Finding explain_error(const nic::QueuePair& qp, const nic::Completion& completion);
// Describes the drops of one QP's packets. `node` and `reason` belong to the last drop.
std::string explain_drops(std::uint64_t count, const std::string& node, fabric::DropReason reason);

}  // namespace verbatim::check
