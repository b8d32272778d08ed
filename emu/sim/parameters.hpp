// Lets an algorithm, such as a congestion control or a routing policy, read its own settings without knowing
// about scenario files. The algorithm passes each variable with its default value. If the user has set that
// key, the value is replaced.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "emu/sim/units.hpp"

namespace verbatim::sim {

class Parameters {
 public:
  virtual ~Parameters() = default;
  virtual void time(std::string_view name, Time& value, Time min) = 0;
  virtual void rate(std::string_view name, Rate& value) = 0;
  // A rate of 0 gives an empty value.
  virtual void rate_or_zero(std::string_view name, std::optional<Rate>& value) = 0;
  virtual void size(std::string_view name, std::uint64_t& value) = 0;
  virtual void integer(std::string_view name, std::uint32_t& value, std::uint32_t min, std::uint32_t max) = 0;
  virtual void flag(std::string_view name, bool& value) = 0;
  // A set of priorities, one bit for each.
  virtual void priorities(std::string_view name, std::uint8_t& value) = 0;
  // The first choice is the default.
  virtual std::string_view choice(std::string_view name, const std::vector<std::string_view>& choices) = 0;
};

}  // namespace verbatim::sim
