#pragma once

#include <cstdint>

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

  std::uint32_t users = 0;

 private:
  bool has_room();

  CqSpec spec_;
  std::uint32_t produced_ = 0;
  std::uint32_t consumed_ = 0;  // as last read from the doorbell record
  bool failed_ = false;
};

}  // namespace verbatim::nic
