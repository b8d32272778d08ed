// The control path of reductions in the switches: a UD queue that is a member of a multicast group, whose
// datagrams the switches add up. This is private, because only Verbatim's emulated switches know the
// protocol.
#pragma once

#include <cstdint>
#include <memory>

#include "core/detail/memory/memory.hpp"
#include "core/device.hpp"
#include "device/detail/datagrams.hpp"

namespace gdaki::detail {

struct DevxQueue;

class ReductionQueue {
 public:
  // All members of a group must have been constructed before any of them sends.
  ReductionQueue(const Device& device, Location location, std::uint32_t depth, std::uint8_t group_number,
                 std::uint8_t dscp);

  // The number of the QP.
  std::uint32_t number() const;
  // The two arguments for the datapath's functions, in the memory of the thread that drives the queue.
  QueuePair* handle() const;
  step::Multicast* group() const { return reinterpret_cast<step::Multicast*>(member_state_.data()); }

 private:
  std::shared_ptr<void> header_buffer_;
  std::shared_ptr<DevxQueue> queue_;
  Block member_state_;
};

}  // namespace gdaki::detail
