// The control path of reductions in the switches: a UD queue that is a member of a multicast group, whose
// datagrams the switches add up. This is private, because only Verbatim's emulated switches know the
// protocol.
#pragma once

#include <cstdint>
#include <memory>

#include "core/detail/memory/memory_block.hpp"
#include "core/device.hpp"
#include "device/detail/switch_reduction.hpp"

namespace gdaki::detail {

struct DevxQueue;

class ReductionQueue {
 public:
  // All members of a group must have been constructed before any of them sends.
  ReductionQueue(const Device& device, Location location, std::uint32_t depth, std::uint8_t group_number,
                 std::uint8_t dscp);

  std::uint32_t qp_number() const;
  // These two are the arguments for the functions of device/detail/switch_reduction.hpp. They point to GPU
  // memory if a kernel drives the queue.
  QueuePair* handle() const;
  step::ReductionMember* member_state() const {
    return reinterpret_cast<step::ReductionMember*>(member_state_.data());
  }

 private:
  std::shared_ptr<void> header_buffer_;
  std::shared_ptr<DevxQueue> queue_;
  MemoryBlock member_state_;
};

}  // namespace gdaki::detail
