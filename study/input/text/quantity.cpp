#include "study/input/text/quantity.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>
#include <span>

namespace verbatim::study {
namespace {

struct UnitScale {
  std::string_view name;
  long double factor;
};

// The factors are in bytes. The decimal units come first, and only they are used for rounded output.
constexpr std::array<UnitScale, 9> kSizeUnits{{{"B", 1},
                                               {"KB", 1e3L},
                                               {"MB", 1e6L},
                                               {"GB", 1e9L},
                                               {"TB", 1e12L},
                                               {"KiB", 0x1p10L},
                                               {"MiB", 0x1p20L},
                                               {"GiB", 0x1p30L},
                                               {"TiB", 0x1p40L}}};
constexpr std::size_t kTerabyteIndex = 4;

// The factors are in picoseconds.
constexpr std::array<UnitScale, 7> kTimeUnits{
    {{"ps", 1}, {"ns", 1e3L}, {"us", 1e6L}, {"ms", 1e9L}, {"s", 1e12L}, {"min", 60e12L}, {"h", 3600e12L}}};
constexpr std::size_t kNanosecondIndex = 1;
constexpr std::size_t kSecondIndex = 4;

constexpr std::array<UnitScale, 4> kSiPrefixes{{{"K", 1e3L}, {"M", 1e6L}, {"G", 1e9L}, {"T", 1e12L}}};

std::optional<long double> find_factor(std::span<const UnitScale> units, std::string_view name) {
  for (const UnitScale& unit : units) {
    if (equals_ignoring_case(unit.name, name)) return unit.factor;
  }
  return std::nullopt;
}

struct NumberAndUnit {
  long double number;
  std::string_view digits;  // The number as it was written.
  std::string_view unit;
};

// `example` is a valid value, for the error message.
NumberAndUnit split_unit(std::string_view text, std::string_view example) {
  text = trim(text);
  const std::size_t sign_size = text.starts_with('+') ? 1 : 0;
  long double number = 0;
  const auto [number_end, error] = std::from_chars(text.begin() + sign_size, text.end(), number);
  if (error != std::errc{} || !std::isfinite(number))
    throw ValueError(fmt::format("expected a value such as {}, not '{}'", example, text));
  if (number < 0) throw ValueError(fmt::format("'{}' is negative. Write a value such as {}", text, example));
  const std::string_view unit = trim({number_end, text.end()});
  if (unit.starts_with(',') || unit.starts_with('_') || unit.starts_with('.')) {
    throw ValueError(fmt::format(
        "'{}' has a separator in its digits. Use a point for decimals, and nothing for thousands", text));
  }
  return {.number = number, .digits = {text.begin(), number_end}, .unit = unit};
}

// Whether the number looks like "250.000", which in many locales is 250 thousand.
bool may_group_thousands(std::string_view digits) {
  constexpr std::size_t kGroupSize = 3;
  const std::size_t dot = digits.find('.');
  const bool has_exponent = digits.find_first_of("eE") != std::string_view::npos;
  // Without a dot, `dot` is npos, and the first comparison fails.
  return dot <= kGroupSize && digits.size() == dot + 1 + kGroupSize && !has_exponent;
}

std::string_view canonical_time_unit(std::string_view unit) {
  // The micro sign and the Greek letter mu look the same.
  if (unit == "\u00b5s" || unit == "\u03bcs") return "us";
  if (unit == "m") return "min";
  return unit;
}

}  // namespace

std::uint64_t parse_size(std::string_view text) {
  constexpr long double kMaxBytes = 0x1p50L;
  constexpr long double kRoundingTolerance = 1e-3L;
  const auto [number, digits, unit] = split_unit(text, "2MB");
  if (find_factor(kSiPrefixes, unit)) {
    throw ValueError(fmt::format("'{0}' could be decimal or binary. Write {1}{2}B or {1}{2}iB", text, digits,
                                 static_cast<char>(std::toupper(unit[0]))));
  }
  const std::optional<long double> factor = find_factor(kSizeUnits, unit.empty() ? "B" : unit);
  if (!factor) {
    throw ValueError(
        fmt::format("'{}' is not a unit of size. Use B, KB, MB, GB, TB, KiB, MiB, GiB or TiB", unit));
  }
  if (unit.ends_with('b'))
    throw ValueError(fmt::format("'{}' could be bits or bytes. A size is in bytes: write a capital B", text));
  if (*factor == 1 && number >= 1 && may_group_thousands(digits)) {
    throw ValueError(
        fmt::format("the dot in '{}' is ambiguous: it could group thousands, and a size is a whole number of "
                    "bytes. Write the number without it",
                    text));
  }
  const long double bytes = number * *factor;
  if (bytes > kMaxBytes) throw ValueError(fmt::format("'{}' is too large. The maximum is 1024TiB", text));
  if (std::abs(bytes - std::round(bytes)) > kRoundingTolerance)
    throw ValueError(fmt::format("'{}' is not a whole number of bytes. Round it", text));
  return static_cast<std::uint64_t>(std::llround(bytes));
}

Time parse_time(std::string_view text) {
  constexpr long double kMaxPicoseconds = 24 * 3600e12L;
  const auto [number, digits, unit] = split_unit(text, "500ns");
  if (unit.empty()) {
    if (number == 0) return Time{};
    throw ValueError(fmt::format("'{0}' has no unit. Write {0}ns, {0}us, {0}ms or {0}s", digits));
  }
  const std::optional<long double> factor = find_factor(kTimeUnits, canonical_time_unit(unit));
  if (!factor)
    throw ValueError(fmt::format("'{}' is not a unit of time. Use ps, ns, us, ms, s, min or h", unit));
  const long double picoseconds = number * *factor;
  if (picoseconds > kMaxPicoseconds)
    throw ValueError(fmt::format("'{}' is too long. The maximum is 24h", text));
  return Time(std::llround(picoseconds));
}

Rate parse_rate(std::string_view text) {
  // The empty spelling allows "400G".
  constexpr std::array<std::string_view, 5> kBaseUnits{"", "bps", "b/s", "bit/s", "bit"};
  constexpr long double kMinBitsPerSecond = 1e3L;
  constexpr long double kMaxBitsPerSecond = 1e14L;
  const auto [number, digits, unit] = split_unit(text, "400Gbps");
  if (unit.empty()) throw ValueError(fmt::format("'{0}' has no unit. Write {0}Gbps or {0}Mbps", digits));
  const std::optional<long double> prefix_factor = find_factor(kSiPrefixes, unit.substr(0, 1));
  const std::string_view base_unit = prefix_factor ? unit.substr(1) : unit;
  if (!is_one_of(to_lower(base_unit), kBaseUnits))
    throw ValueError(fmt::format("'{}' is not a unit of rate. Use Mbps, Gbps or Tbps", unit));
  if (base_unit.starts_with('B')) {
    throw ValueError(fmt::format(
        "'{}' could be bytes or bits per second. A rate is in bits: write it as in 400Gbps", text));
  }
  const long double bits_per_second = number * prefix_factor.value_or(1);
  if (bits_per_second < kMinBitsPerSecond || bits_per_second > kMaxBitsPerSecond)
    throw ValueError(fmt::format("'{}' is out of range. Use a rate from 1Kbps to 100Tbps", text));
  return Rate(static_cast<double>(bits_per_second));
}

double parse_watts(std::string_view text) {
  constexpr std::array<UnitScale, 3> kPowerUnits{{{"", 1}, {"W", 1}, {"kW", 1e3L}}};
  constexpr long double kMaxNumber = 1e9L;
  const auto [number, digits, unit] = split_unit(text, "900W");
  const std::optional<long double> factor = find_factor(kPowerUnits, unit);
  if (!factor || number > kMaxNumber)
    throw ValueError(fmt::format("'{}' is not a power. Write it as in 15W or 1.2kW", text));
  return static_cast<double>(number * *factor);
}

std::uint64_t parse_integer(std::string_view text, std::uint64_t min, std::uint64_t max) {
  text = trim(text);
  // A spreadsheet may write 5 as "5.0".
  const std::size_t dot = text.find('.');
  if (dot != std::string_view::npos && text.substr(dot) == ".0") text = text.substr(0, dot);
  std::uint64_t value = 0;
  const auto [number_end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || number_end != text.end() || value < min || value > max)
    throw ValueError(fmt::format("expected a whole number from {} to {}, not '{}'", min, max, text));
  return value;
}

double parse_number(std::string_view text, double min, double max) {
  const auto [number, digits, unit] = split_unit(text, "0.5");
  const auto value = static_cast<double>(number);
  if (!unit.empty() || value < min || value > max)
    throw ValueError(fmt::format("expected a number from {} to {}, not '{}'", min, max, text));
  return value;
}

double parse_probability(std::string_view text) {
  text = trim(text);
  if (!text.ends_with('%')) return parse_number(text, 0, 1);
  text.remove_suffix(1);
  return parse_number(text, 0, 100) / 100;
}

bool is_boolean(std::string_view text) {
  constexpr std::array<std::string_view, 6> kSpellings{"true", "false", "yes", "no", "on", "off"};
  return is_one_of(to_lower(text), kSpellings);
}

bool parse_boolean(std::string_view text) {
  if (!is_boolean(text)) throw ValueError(fmt::format("expected true or false, not '{}'", text));
  const std::string word = to_lower(text);
  return word == "true" || word == "yes" || word == "on";
}

std::string with_default_unit(std::string_view number, std::string_view unit) {
  std::string text(number);
  if (ends_with_digit(number)) text += unit;
  return text;
}

std::uint64_t to_nanoseconds(Time time) {
  return static_cast<std::uint64_t>(std::chrono::round<std::chrono::nanoseconds>(time).count());
}

std::string format_size(double bytes) {
  std::size_t index = 0;
  while (index < kTerabyteIndex && bytes >= kSizeUnits.at(index + 1).factor) ++index;
  const UnitScale& unit = kSizeUnits.at(index);
  return fmt::format("{:.4g} {}", bytes / static_cast<double>(unit.factor), unit.name);
}

std::string format_time(Time time) {
  const auto picoseconds = static_cast<double>(time.count());
  std::size_t index = kNanosecondIndex;
  while (index < kSecondIndex && picoseconds >= kTimeUnits.at(index + 1).factor) ++index;
  const UnitScale& unit = kTimeUnits.at(index);
  return fmt::format("{:.5g} {}", picoseconds / static_cast<double>(unit.factor), unit.name);
}

// Uses the largest unit, up to seconds, in which the time is a whole number.
std::string format_exact(Time time) {
  if (time == Time{}) return "0ns";
  const auto factor_at = [](std::size_t i) { return static_cast<std::int64_t>(kTimeUnits.at(i).factor); };
  std::size_t index = kSecondIndex;
  while (time.count() % factor_at(index) != 0) --index;
  return fmt::format("{}{}", time.count() / factor_at(index), kTimeUnits.at(index).name);
}

std::string format_exact(Rate rate) {
  const double bits_per_second = rate.bits_per_second();
  if (bits_per_second >= 1e9) return fmt::format("{}Gbps", bits_per_second / 1e9);
  return fmt::format("{}Mbps", bits_per_second / 1e6);
}

std::string format_exact_size(std::uint64_t bytes) {
  for (const std::string_view unit : {"GiB", "MiB", "KiB", "KB"}) {
    const auto factor = static_cast<std::uint64_t>(*find_factor(kSizeUnits, unit));
    if (bytes > 0 && bytes % factor == 0) return fmt::format("{}{}", bytes / factor, unit);
  }
  return std::to_string(bytes);
}

}  // namespace verbatim::study
