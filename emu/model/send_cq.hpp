// The completion queue that all send queues of a `model` rank (rank.hpp) share. One CQ for each queue would
// take much more memory in a large run.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "emu/nic/commands.hpp"
#include "workloads/flow_end_state.hpp"

namespace verbatim::model {

// The object must be placed in memory that is mapped in the rank's address space, since the NIC writes to it.
class SendCq {
 public:
  SendCq();
  nic::CqSpec spec(memory::AddressSpace& space) const;

  // Applies each new CQE to the state of its queue. A CQE's user index is an index into `flow_ends`.
  void poll(std::span<const workloads::FlowEndState> flow_ends);

 private:
  // A short ring is enough, because the rank polls after every write of the NIC.
  static constexpr std::uint32_t kEntries = 4;

  std::array<gdaki::Cqe, kEntries> ring_{};
  alignas(16) std::array<std::uint32_t, 2> doorbell_record_{};
  std::uint32_t consumer_index_ = 0;
};

}  // namespace verbatim::model
