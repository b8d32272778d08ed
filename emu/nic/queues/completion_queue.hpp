#pragma once

#include <cstdint>
#include <vector>

#include "emu/nic/commands.hpp"
#include "emu/nic/queues/completion.hpp"
#include "emu/sim/units.hpp"

namespace verbatim::nic {

// Writes mlx5 CQEs, version 1, into a ring that software owns.
class CompletionQueue {
 public:
  CompletionQueue(std::uint32_t number, const CqSpec& spec);

  // False if the ring has overrun or cannot be written. The CQ then stays in error.
  [[nodiscard]] bool write(const Completion& completion, Time now);

  void resize(Address ring, std::uint32_t entries, Time now);

  // From now on arming it has an effect.
  void enable_notification();
  // Raises the completion event, if software has armed the CQ and it holds what was asked for. Returns
  // whether that depends on a poll which is still to come.
  bool notify_if_armed();

  const memory::AddressSpace* space() const { return spec_.space; }
  const CqSpec& spec() const { return spec_; }
  std::uint32_t produced() const { return produced_; }
  // Of the 64 bytes that count in an entry.
  Address address_of(std::uint32_t entry) const {
    return spec_.ring +
           (std::uint64_t{spec_.collapsed ? 0 : entry & (spec_.entries - 1)} + 1) * spec_.cqe_size - 64;
  }
  // The counter has 24 bits, and wraps.
  bool has_written(std::uint32_t index) const {
    return static_cast<std::int32_t>((produced_ - index) << 8) > 0;
  }

  std::uint32_t users = 0;
  std::vector<std::uint32_t> waiting_qps;  // each at a WAIT

 private:
  bool has_room();
  bool append(const Completion& completion, Time now);

  std::uint32_t number_;
  CqSpec spec_;
  std::uint32_t produced_ = 0;
  std::uint32_t since_solicited_ = UINT32_MAX;  // CQEs behind the last solicited or failed one
  std::uint32_t notifications_ = 0;
  std::uint32_t produced_at_event_ = 0;
  std::uint32_t consumed_at_event_ = 0;
  std::uint32_t consumed_ = 0;  // as last read from the doorbell record
  bool failed_ = false;
};

}  // namespace verbatim::nic
