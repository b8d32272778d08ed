// A completion queue (CQ). It writes mlx5 CQEs, version 1, into a ring in the program's memory, and raises a
// completion event when software has asked for one.
#pragma once

#include <cstdint>
#include <vector>

#include "emu/nic/commands.hpp"
#include "emu/nic/queues/completion.hpp"
#include "emu/sim/units.hpp"

namespace verbatim::nic {

class CompletionQueue {
 public:
  CompletionQueue(std::uint32_t number, const CqSpec& spec);

  // Returns false if the ring has overrun or cannot be written. The CQ then stays in error.
  [[nodiscard]] bool write(const Completion& completion, Time now);
  void resize(Address ring, std::uint32_t entries, Time now);

  // From now on, arming the CQ has an effect.
  void enable_notification();
  // Raises the completion event if software has armed the CQ and the CQ holds what software asked for. The
  // result does not say whether it did. It is true if the decision must wait until software has polled the
  // CQ, so that the caller must call again later.
  bool notify_if_armed();

  const memory::AddressSpace* space() const { return spec_.space; }
  const CqSpec& spec() const { return spec_; }
  // The number of CQEs written so far.
  std::uint32_t produced() const { return produced_; }
  // The address of the CQE with this number. In an entry of 128 bytes, the CQE is the second half.
  Address address_of(std::uint32_t cqe) const {
    const std::uint64_t slot = spec_.collapsed ? 0 : cqe & (spec_.entries - 1);
    return spec_.ring + (slot + 1) * spec_.cqe_size - kCqeBytes;
  }
  // Whether the CQE with this number has been written. `cqe` has 24 bits that wrap, so the shift brings their
  // top bit into the sign.
  bool has_written(std::uint32_t cqe) const { return static_cast<std::int32_t>((produced_ - cqe) << 8) > 0; }

  std::uint32_t users = 0;                 // the QPs and SRQs that complete here
  std::vector<std::uint32_t> waiting_qps;  // those whose send queue stands at a WAIT WQE for this CQ

 private:
  static constexpr std::uint32_t kCqeBytes = 64;

  std::uint32_t cqes_after(std::uint32_t consumer_index) const;
  bool has_room();
  bool append(const Completion& completion, Time now);

  std::uint32_t number_;
  CqSpec spec_;
  std::uint32_t produced_ = 0;
  std::uint32_t consumed_ = 0;                       // as last read from the doorbell record
  std::uint32_t cqes_since_solicited_ = UINT32_MAX;  // since the last solicited or failed one
  std::uint32_t event_count_ = 0;
  std::uint32_t produced_at_last_event_ = 0;
  std::uint32_t consumed_at_last_event_ = 0;
  bool has_failed_ = false;
};

}  // namespace verbatim::nic
