#include "study/input/document/parameters.hpp"

#include <fmt/core.h>

#include "emu/fabric/packet/packet.hpp"

namespace verbatim::study {

Field FieldParameters::get(std::string_view key, std::string_view default_value) {
  keys_read_.push_back(key);
  return map_.get(key, default_value);
}

void FieldParameters::time(std::string_view key, Time& value, Time min) {
  const Field field = get(key, format_exact(value));
  value = field.as_time();
  if (value < min) field.fail("this period is too short. The minimum is " + format_exact(min));
}

void FieldParameters::rate(std::string_view key, Rate& value) {
  value = get(key, format_exact(value)).as_rate();
}

void FieldParameters::rate_or_zero(std::string_view key, std::optional<Rate>& value) {
  const Field field = get(key, value ? format_exact(*value) : "0");
  value = field.text() == "0" ? std::nullopt : std::optional(field.as_rate());
}

void FieldParameters::size(std::string_view key, std::uint64_t& value) {
  value = get(key, format_exact_size(value)).as_size();
}

void FieldParameters::integer(std::string_view key, std::uint32_t& value, std::uint32_t min,
                              std::uint32_t max) {
  value = get(key, std::to_string(value)).as_integer(min, max);
}

void FieldParameters::flag(std::string_view key, bool& value) {
  const Field field = get(key, value ? "true" : "false");
  // Users copy these settings from sysfs, which writes a flag as 0 or 1.
  const bool is_digit = field.text() == "0" || field.text() == "1";
  value = is_digit ? field.text() == "1" : field.as_boolean();
}

// The scenario has `all` or a list such as [3, 4]. `value` has one bit for each priority.
void FieldParameters::priorities(std::string_view key, std::uint8_t& value) {
  constexpr std::uint8_t kAllPriorities = 0xff;
  const bool needs_default_list = !map_.has(key) && value != kAllPriorities;
  const Field field = get(key, value == kAllPriorities ? "all" : "");
  if (needs_default_list) {
    for (unsigned priority = 0; priority < fabric::kPriorities; ++priority) {
      if ((value & (1U << priority)) != 0)
        field.node().children.push_back({.kind = Node::Kind::kScalar, .text = std::to_string(priority)});
    }
  }
  if (equals_ignoring_case(field.node().text, "all")) {
    value = kAllPriorities;
    return;
  }
  value = 0;
  for (const Field& priority : field.items())
    value |= static_cast<std::uint8_t>(1U << priority.as_integer(0, fabric::kPriorities - 1));
}

std::string_view FieldParameters::choice(std::string_view key, const Words& choices) {
  return get(key, choices.front()).as_choice(choices);
}

void FieldParameters::size_in_range(std::string_view key, std::uint64_t& value, std::uint64_t min,
                                    std::uint64_t max) {
  const Field field = get(key, format_exact_size(value));
  value = field.as_size();
  if (value < min || value > max) {
    field.fail(fmt::format("{} is out of range. Use a size from {} to {}", field.text(),
                           format_exact_size(min), format_exact_size(max)));
  }
}

void FieldParameters::number(std::string_view key, double& value, double min, double max) {
  value = get(key, fmt::format("{}", value)).as_number(min, max);
}

void FieldParameters::size_or_auto(std::string_view key, std::optional<std::uint64_t>& value) {
  const Field field = get(key, "auto");
  if (!equals_ignoring_case(field.text(), "auto")) value = field.as_size();
}

}  // namespace verbatim::study
