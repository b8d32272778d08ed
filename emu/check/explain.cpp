#include "emu/check/explain.hpp"

#include <fmt/core.h>

#include "emu/check/sites.hpp"

namespace verbatim::check {
namespace {

std::string_view cause_of(nic::Syndrome syndrome) {
  using nic::Syndrome;
  switch (syndrome) {
    case Syndrome::kLocalLength: return "the message is longer than the receive, or than the NIC allows";
    case Syndrome::kLocalQpOperation:
      return "the WQE is malformed, stale, or was overwritten before it completed";
    case Syndrome::kLocalProtection: return "the local key is wrong, or does not cover the range";
    case Syndrome::kWindowBind:
      return "the key is no window of this PD, or is bound already or through another QP";
    case Syndrome::kLocalAccess:
    case Syndrome::kRemoteAccess:
      return "the remote key is wrong, or does not cover the range or the operation";
    case Syndrome::kRemoteInvalidRequest:
      return "the peer's QP withholds that right, its MTU differs, its receive is too short, or an atomic is "
             "misaligned";
    case Syndrome::kRemoteOperation: return "the peer's receive names memory that it cannot write";
    case Syndrome::kRetriesExceeded:
      return "nothing came back: the path is down or lossy, or the peer's QP is not ready or has gone";
    case Syndrome::kRnrRetriesExceeded: return "the peer posted no receive in time";
    default: return "the response did not match the request";
  }
}

}  // namespace

std::string locate(const gpu::ThreadPlace& place) {
  if (place.source.empty()) return place.kernel;
  return fmt::format("block {} thread {} of {}", place.block, place.thread,
                     locate(place.kernel, place.source));
}

void set_place(Finding& finding, std::uint32_t rank, const gpu::ThreadPlace& place) {
  finding.rank = rank;
  if (place.source.empty()) return;
  finding.block = place.block;
  finding.thread = place.thread;
  finding.file = place.source.back().file;
  finding.line = place.source.back().line;
}

Finding explain_fault(std::uint32_t rank, const std::string& who, const gpu::ThreadPlace& place,
                      const gpu::Fault& fault) {
  Finding finding{fault.kind == gpu::Fault::Kind::kUnsupported ? rule::kUnsupported : rule::kGpuFault,
                  fmt::format("{}: {}: {}", who, locate(place), fault.message)};
  set_place(finding, rank, place);
  return finding;
}

Finding explain_error(const nic::QueuePair& qp, const nic::Completion& completion) {
  Finding finding{rule::kErrorCompletion,
                  fmt::format("rank {}: {} {} of QP {:#x} completed with {}: {}", qp.spec().space->rank(),
                              completion.of_requester() ? "WQE" : "receive", completion.index.value(),
                              qp.number(), name(completion.syndrome), cause_of(completion.syndrome))};
  finding.rank = qp.spec().space->rank();
  if (const unsigned index = qp.attributes().path.gid_index;
      !qp.is_connectionless() && !qp.nic().gids().at(index))
    finding.related.push_back(fmt::format(
        "its source GID has left index {} of the port's table. Look it up again before connecting again",
        index));
  return finding;
}

std::string explain_drops(std::uint64_t count, const std::string& node, fabric::DropReason reason) {
  constexpr std::array<std::string_view, 8> kReasons{
      "its buffer was full",
      "its link was down",
      "its link loses packets",
      "no route led on from there",
      "it was larger than that port's MTU. Give both ends the smaller of their MTUs",
      "its link corrupts packets",
      "the routes form a loop",
      "the PFC watchdog emptied its queue"};
  return fmt::format("{} of its packets were dropped, the last at {}, because {}", count, node,
                     kReasons.at(static_cast<std::size_t>(reason)));
}

}  // namespace verbatim::check
