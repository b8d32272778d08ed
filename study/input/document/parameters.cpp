#include "study/input/document/parameters.hpp"

#include <fmt/core.h>

#include "emu/fabric/packet/packet.hpp"

namespace verbatim::study {
namespace {

std::string exact_size(std::uint64_t bytes) {
  constexpr std::array<std::pair<std::uint64_t, const char*>, 4> kUnits{
      {{1 << 30, "GiB"}, {1 << 20, "MiB"}, {1 << 10, "KiB"}, {1000, "KB"}}};
  for (const auto& [unit, name] : kUnits) {
    if (bytes > 0 && bytes % unit == 0) return fmt::format("{}{}", bytes / unit, name);
  }
  return std::to_string(bytes);
}

}  // namespace

Field FieldParameters::get(std::string_view name, std::string_view fallback) {
  names_.push_back(name);
  return map_.get(name, fallback);
}

void FieldParameters::time(std::string_view name, Time& value, Time least) {
  const Field field = get(name, exact(value));
  value = field.time();
  if (value < least) field.fail("this period is too short. The least is " + exact(least));
}

void FieldParameters::rate(std::string_view name, Rate& value) { value = get(name, exact(value)).rate(); }

void FieldParameters::rate_or_zero(std::string_view name, std::optional<Rate>& value) {
  const Field field = get(name, value ? exact(*value) : "0");
  value = field.text() == "0" ? std::nullopt : std::optional(field.rate());
}

void FieldParameters::size(std::string_view name, std::uint64_t& value, std::uint64_t least,
                           std::uint64_t most) {
  const Field field = get(name, exact_size(value));
  value = field.size();
  if (value < least || value > most)
    field.fail(fmt::format("{} is out of range. Use from {} to {}", field.text(), exact_size(least),
                           exact_size(most)));
}

void FieldParameters::size_or_auto(std::string_view name, std::optional<std::uint64_t>& value) {
  if (const Field field = get(name, "auto"); lower_case(field.text()) != "auto") value = field.size();
}

void FieldParameters::integer(std::string_view name, std::uint32_t& value, std::uint32_t least,
                              std::uint32_t most) {
  value = get(name, std::to_string(value)).integer(least, most);
}

void FieldParameters::number(std::string_view name, double& value, double least, double most) {
  value = get(name, fmt::format("{}", value)).number(least, most);
}

void FieldParameters::flag(std::string_view name, bool& value) {
  const Field field = get(name, value ? "true" : "false");
  value = field.text() == "1" || (field.text() != "0" && field.as(parse_boolean));  // sysfs has 0 and 1
}

void FieldParameters::priorities(std::string_view name, std::uint8_t& value) {
  const bool given = map_.has(name);
  const Field field = get(name, value == 0xff ? "all" : "");
  for (unsigned priority = 0; !given && value != 0xff && priority < fabric::kPriorities; ++priority) {
    if ((value >> priority & 1U) != 0)
      field.node().children.push_back({Node::Kind::kScalar, std::to_string(priority)});
  }
  value = lower_case(field.node().text) == "all" ? 0xff : 0;
  if (value != 0) return;
  for (const Field& priority : field.items())
    value |= static_cast<std::uint8_t>(1U << priority.integer(0, fabric::kPriorities - 1));
}

std::string_view FieldParameters::choice(std::string_view name, const Words& choices) {
  return get(name, choices.front()).choice(choices);
}

}  // namespace verbatim::study
