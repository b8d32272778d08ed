// A shared receive queue (SRQ): receive WQEs that several QPs take from. They complete in any order, so
// software links the free entries into a list. A cyclic SRQ is a plain ring instead.
#pragma once

#include <cstdint>

#include "emu/nic/commands.hpp"
#include "emu/nic/queues/wqe.hpp"

namespace verbatim::nic {

class SharedReceiveQueue {
 public:
  SharedReceiveQueue(std::uint32_t number, const SrqSpec& spec);

  const SrqSpec& spec() const { return spec_; }
  // Fills `receive` with the next WQE, on behalf of a QP. Returns false if none is posted.
  bool take(std::uint32_t qp, ReceiveWqe& receive);

  // When fewer WQEs than this are left, the SRQ raises an event and the limit returns to 0.
  std::uint32_t limit = 0;
  std::uint32_t users = 0;  // QPs

 private:
  std::uint32_t number_;
  SrqSpec spec_;
  WqeIndex taken_count_;
  std::uint32_t next_slot_ = 0;
};

}  // namespace verbatim::nic
