// What RunMonitor records about each QP that sends. The result's flows and metrics are computed from these
// records.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "emu/fabric/observer.hpp"
#include "emu/nic/queues/completion.hpp"

namespace verbatim::study {

// Identifies a QP in the whole cluster. Keys sort by NIC, and then by QP number.
using QpKey = std::uint64_t;
constexpr QpKey make_qp_key(fabric::HostId nic, std::uint32_t qp_number) {
  return QpKey{nic} << 32 | qp_number;
}

struct QpRecord {
  // These members are set at the QP's first doorbell.
  std::uint32_t job = 0;  // The launched command that owns the QP. For a `model` rank, this matches none.
  std::uint32_t rank = 0;
  std::optional<std::uint32_t> peer_rank;  // Unset if the QP is not connected to one emulated NIC.
  std::uint32_t qp_number = 0;
  fabric::Route route;
  Time first_doorbell{};

  // Only successful send completions count here.
  std::optional<Time> last_completion;
  std::optional<Time> last_write_completion;
  nic::Syndrome first_error = nic::Syndrome::kNone;

  std::uint64_t bytes = 0;
  std::uint64_t wqes = 0;
  std::uint64_t doorbells = 0;
  std::uint64_t retransmits = 0;
  std::uint64_t cnps = 0;
  std::uint64_t drops = 0;
  fabric::NodeId last_drop_node = 0;
  fabric::DropReason last_drop_reason{};
  std::uint64_t ecn_marks = 0;

  std::vector<fabric::NodeId> path;      // The QP's path at its last successful completion.
  std::uint64_t path_route_version = 0;  // How often routes had changed when `path` was looked up.
};

}  // namespace verbatim::study
