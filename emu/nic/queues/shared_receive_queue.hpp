#pragma once

#include <cstdint>

#include "emu/nic/commands.hpp"
#include "emu/nic/queues/wqe.hpp"

namespace verbatim::nic {

// Receives that several QPs take from. They complete in any order, so software links the free entries in a
// list, unless it is content with a ring.
class SharedReceiveQueue {
 public:
  SharedReceiveQueue(std::uint32_t number, const SrqSpec& spec);

  const SrqSpec& spec() const { return spec_; }
  // Fills `receive` with the next one. False if none is posted.
  bool take(std::uint32_t qp, ReceiveWqe& receive);

  // When fewer than this are left, an event says so and the limit returns to 0.
  std::uint32_t limit = 0;
  std::uint32_t users = 0;

 private:
  std::uint32_t number_;
  SrqSpec spec_;
  WqeIndex taken_;
  std::uint32_t head_ = 0;
};

}  // namespace verbatim::nic
