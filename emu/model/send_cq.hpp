// The one CQ that all send queues of a `model` rank share.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "emu/nic/commands.hpp"
#include "workloads/channel.hpp"

namespace verbatim::model {

// It lies in the rank's memory. The rank polls after every write of the NIC, so a short ring does.
class SendCq {
 public:
  SendCq();
  nic::CqSpec spec(memory::AddressSpace& space) const;

  // Hands each new CQE to its queue. A QP's user index is that of its channel.
  void poll(std::span<const workloads::Channel> channels);

 private:
  static constexpr std::uint32_t kEntries = 4;

  std::array<gdaki::Cqe, kEntries> ring_{};
  alignas(16) std::array<std::uint32_t, 2> record_{};
  std::uint32_t consumed_ = 0;
};

}  // namespace verbatim::model
