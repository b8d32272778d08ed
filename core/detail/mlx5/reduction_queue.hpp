// Not public: it speaks to switches whose protocol is Verbatim's own.
#pragma once

#include <cstdint>
#include <memory>

#include "core/detail/memory/memory.hpp"
#include "core/device.hpp"
#include "device/detail/datagrams.hpp"

namespace gdaki::detail {

struct NicQueue;

// One member of a group whose datagrams the switches add up.
class ReductionQueue {
 public:
  // All members exist before any sends.
  ReductionQueue(const Device& device, Location location, std::uint32_t depth, std::uint8_t group,
                 std::uint8_t dscp);

  std::uint32_t number() const;
  // For the steps of device/detail/datagrams.hpp.
  QueuePair* handle() const;
  step::Multicast* group() const { return reinterpret_cast<step::Multicast*>(group_.data()); }

 private:
  std::shared_ptr<void> headers_;
  std::shared_ptr<NicQueue> queue_;
  Block group_;
};

}  // namespace gdaki::detail
