#pragma once

#include <cstdint>
#include <vector>

#include "emu/nic/commands.hpp"
#include "emu/nic/completion.hpp"
#include "emu/sim/units.hpp"

namespace verbatim::nic {

// Writes mlx5 CQEs, version 1, into a ring that software owns.
class CompletionQueue {
 public:
  explicit CompletionQueue(const CqSpec& spec);

  // False if the ring has overrun or cannot be written. The CQ then stays in error.
  [[nodiscard]] bool write(const Completion& completion, Time now);

  const memory::AddressSpace* space() const { return spec_.space; }
  // The counter has 24 bits, and wraps.
  bool has_written(std::uint32_t index) const {
    return static_cast<std::int32_t>((produced_ - index) << 8) > 0;
  }

  std::uint32_t users = 0;
  std::vector<std::uint32_t> waiting_qps;  // each at a WAIT

 private:
  bool has_room();

  CqSpec spec_;
  std::uint32_t produced_ = 0;
  std::uint32_t consumed_ = 0;  // as last read from the doorbell record
  bool failed_ = false;
};

}  // namespace verbatim::nic
