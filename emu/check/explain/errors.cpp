#include "emu/check/explain/errors.hpp"

#include <fmt/core.h>

#include "emu/check/state/sites.hpp"

namespace verbatim::check {
namespace {

std::string_view usual_causes_of(nic::Syndrome syndrome) {
  using nic::Syndrome;
  switch (syndrome) {
    case Syndrome::kLocalLength:
      return "the message is longer than the receive buffer, or than the NIC allows";
    case Syndrome::kLocalQpOperation:
      return "the WQE is malformed or stale, or was overwritten before it completed";
    case Syndrome::kLocalProtection: return "the lkey is wrong, or does not cover the buffer";
    case Syndrome::kWindowBind:
      return "the key is not a memory window of this PD, or the window is already bound, or was bound "
             "through another QP";
    case Syndrome::kLocalAccess:
    case Syndrome::kRemoteAccess:
      return "the rkey is wrong, does not cover the address range, or does not allow the operation";
    case Syndrome::kRemoteInvalidRequest:
      return "the peer's QP does not allow the operation, its MTU differs, its receive buffer is too short, "
             "or an atomic is misaligned";
    case Syndrome::kRemoteOperation: return "the peer's receive WQE names memory that its NIC cannot write";
    case Syndrome::kRetriesExceeded:
      return "no acknowledgement came back. The path is down or lossy, or the peer's QP is not ready or no "
             "longer exists";
    case Syndrome::kRnrRetriesExceeded: return "the peer did not post a receive in time";
    default: return "the response did not match the request";
  }
}

std::string_view describe_drop_reason(fabric::DropReason reason) {
  using fabric::DropReason;
  switch (reason) {
    case DropReason::kBufferFull: return "its buffer was full";
    case DropReason::kLinkDown: return "its link was down";
    case DropReason::kLinkLoss: return "its link loses packets";
    case DropReason::kNoRoute: return "it had no route to the destination";
    case DropReason::kOverMtu:
      return "the packet was larger than the port's MTU. Give both ends the smaller of their MTUs";
    case DropReason::kCorrupt: return "its link corrupts packets";
    case DropReason::kLoop: return "the routes form a loop";
    case DropReason::kWatchdog: return "the PFC watchdog emptied its queue";
  }
  return "of an unknown reason";
}

}  // namespace

std::string describe_thread(const gpu::ThreadLocation& thread) {
  if (thread.source_lines.empty()) return thread.kernel;
  return fmt::format("block {} thread {} of {}", thread.block, thread.thread,
                     describe_source(thread.kernel, thread.source_lines));
}

void set_location(Finding& finding, std::uint32_t rank, const gpu::ThreadLocation& thread) {
  finding.rank = rank;
  if (thread.source_lines.empty()) return;
  finding.block = thread.block;
  finding.thread = thread.thread;
  finding.file = thread.source_lines.back().file;
  finding.line = thread.source_lines.back().line;
}

Finding explain_fault(std::uint32_t rank, const std::string& rank_name, const gpu::ThreadLocation& thread,
                      const gpu::Fault& fault) {
  Finding finding{.rule = fault.kind == gpu::Fault::Kind::kUnsupported ? rule::kUnsupported : rule::kGpuFault,
                  .message = fmt::format("{}: {}: {}", rank_name, describe_thread(thread), fault.message)};
  set_location(finding, rank, thread);
  return finding;
}

Finding explain_error(const nic::QueuePair& qp, const nic::Completion& completion) {
  const std::uint32_t rank = qp.spec().space->rank();
  Finding finding{
      .rule = rule::kErrorCompletion,
      .message = fmt::format("rank {}: {} {} of QP {:#x} completed with {}: {}", rank,
                             completion.is_for_send_queue() ? "WQE" : "receive", completion.index.value(),
                             qp.number(), name(completion.syndrome), usual_causes_of(completion.syndrome)),
      .rank = rank};
  const unsigned gid_index = qp.attributes().path.gid_index;
  if (!qp.is_connectionless() && !qp.nic().gids().at(gid_index)) {
    finding.related.push_back(
        fmt::format("the QP's source GID is no longer at index {} of the port's GID table. Look it up again "
                    "before reconnecting",
                    gid_index));
  }
  return finding;
}

std::string explain_drops(std::uint64_t count, const std::string& node, fabric::DropReason reason) {
  return fmt::format("{} of the QP's packets were dropped, the last at {}, because {}", count, node,
                     describe_drop_reason(reason));
}

}  // namespace verbatim::check
