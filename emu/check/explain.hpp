// Puts what the models report into words.
#pragma once

#include <cstdint>
#include <string>

#include "emu/check/finding.hpp"
#include "emu/gpu/observer.hpp"
#include "emu/nic/nic.hpp"

namespace verbatim::check {

std::string locate(const gpu::ThreadPlace& place);
void set_place(Finding& finding, std::uint32_t rank, const gpu::ThreadPlace& place);

Finding explain_fault(std::uint32_t rank, const std::string& who, const gpu::ThreadPlace& place,
                      const gpu::Fault& fault);
Finding explain_error(const nic::QueuePair& qp, const nic::Completion& completion);
// Of a QP's packets; `node` and `reason` are those of the last.
std::string explain_drops(std::uint64_t count, const std::string& node, fabric::DropReason reason);

}  // namespace verbatim::check
