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

struct Suffix {
  std::string_view name;
  long double factor;
};

constexpr std::array<Suffix, 9> kSizes{{{"B", 1},
                                        {"KB", 1e3L},
                                        {"MB", 1e6L},
                                        {"GB", 1e9L},
                                        {"TB", 1e12L},
                                        {"KiB", 0x1p10L},
                                        {"MiB", 0x1p20L},
                                        {"GiB", 0x1p30L},
                                        {"TiB", 0x1p40L}}};
constexpr std::array<Suffix, 7> kTimes{
    {{"ps", 1}, {"ns", 1e3L}, {"us", 1e6L}, {"ms", 1e9L}, {"s", 1e12L}, {"min", 60e12L}, {"h", 3600e12L}}};
constexpr std::array<Suffix, 5> kPrefixes{{{"", 1}, {"K", 1e3L}, {"M", 1e6L}, {"G", 1e9L}, {"T", 1e12L}}};

std::optional<long double> factor_of(std::span<const Suffix> units, std::string_view name) {
  const auto unit =
      std::ranges::find_if(units, [&](const Suffix& known) { return same_word(known.name, name); });
  return unit != units.end() ? std::optional(unit->factor) : std::nullopt;
}

struct Split {
  long double number;
  std::string_view digits;
  std::string_view unit;
};

Split split(std::string_view text, std::string_view example) {
  text = trim(text);
  const std::size_t sign = text.starts_with('+') ? 1 : 0;
  long double number = 0;
  const auto [end, error] = std::from_chars(text.begin() + sign, text.end(), number);
  if (error != std::errc{} || !std::isfinite(number))
    throw ValueError(fmt::format("expected a value such as {}, not '{}'", example, text));
  if (number < 0) throw ValueError(fmt::format("'{}' is negative. Write a value such as {}", text, example));
  const Split result{number, {text.begin(), end}, trim({end, text.end()})};
  if (result.unit.starts_with(',') || result.unit.starts_with('_') || result.unit.starts_with('.')) {
    throw ValueError(fmt::format(
        "'{}' has a separator in its digits. Use a point for decimals, and nothing for thousands", text));
  }
  return result;
}

}  // namespace

std::string_view trim(std::string_view text) {
  // The second has no width, and is left where files with byte-order marks have been joined.
  constexpr std::array<std::string_view, 2> kNoBreakSpaces{"\u00a0", "\ufeff"};
  for (std::size_t before = SIZE_MAX; before != text.size();) {
    before = text.size();
    for (const std::string_view space : kNoBreakSpaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  }
  return text;
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return result;
}

bool same_word(std::string_view a, std::string_view b) {
  return std::ranges::equal(
      a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

std::uint64_t parse_size(std::string_view text) {
  const auto [number, digits, unit] = split(text, "2MB");
  if (unit.size() == 1 && factor_of(kPrefixes, unit)) {
    throw ValueError(fmt::format("'{0}' could be decimal or binary. Write {1}{2}B or {1}{2}iB", text, digits,
                                 static_cast<char>(std::toupper(unit[0]))));
  }
  const auto factor = unit.empty() ? 1 : factor_of(kSizes, unit);
  if (!factor)
    throw ValueError(
        fmt::format("'{}' is not a unit of size. Use B, KB, MB, GB, TB, KiB, MiB, GiB or TiB", unit));
  if (unit.ends_with('b'))
    throw ValueError(fmt::format("'{}' could be bits or bytes. A size is in bytes: write a capital B", text));
  if (const std::size_t point = digits.find('.'); *factor == 1 && number >= 1 && point <= 3 &&
                                                  digits.size() == point + 4 &&
                                                  digits.find_first_of("eE") == std::string_view::npos) {
    throw ValueError(
        fmt::format("the dot in '{}' is ambiguous: it could group thousands, and a size is whole bytes. "
                    "Write the number without it",
                    text));
  }
  const long double bytes = number * *factor;
  if (bytes > 0x1p50L) throw ValueError(fmt::format("'{}' is too large. The most is 1024TiB", text));
  if (std::abs(bytes - std::round(bytes)) > 1e-3L)
    throw ValueError(fmt::format("'{}' is not a whole number of bytes. Round it", text));
  return static_cast<std::uint64_t>(std::llround(bytes));
}

Time parse_time(std::string_view text) {
  const auto [number, digits, unit] = split(text, "500ns");
  if (unit.empty() && number != 0)
    throw ValueError(fmt::format("'{0}' has no unit. Write {0}ns, {0}us, {0}ms or {0}s", digits));
  // The micro sign and the Greek letter look the same.
  const auto factor = factor_of(kTimes, unit.empty() || unit == "\u00b5s" || unit == "\u03bcs" ? "us"
                                        : unit == "m"                                          ? "min"
                                                                                               : unit);
  if (!factor)
    throw ValueError(fmt::format("'{}' is not a unit of time. Use ps, ns, us, ms, s, min or h", unit));
  if (number * *factor > 24 * 3600e12L)
    throw ValueError(fmt::format("'{}' is too long. The most is 24h", text));
  return Time(std::llround(number * *factor));
}

std::uint64_t to_nanoseconds(Time time) {
  return static_cast<std::uint64_t>(std::chrono::round<std::chrono::nanoseconds>(time).count());
}

Rate parse_rate(std::string_view text) {
  const auto [number, digits, unit] = split(text, "400Gbps");
  if (unit.empty()) throw ValueError(fmt::format("'{0}' has no unit. Write {0}Gbps or {0}Mbps", digits));
  const std::size_t prefix = factor_of(kPrefixes, unit.substr(0, 1)) ? 1 : 0;
  const std::string_view rest = unit.substr(prefix);
  const std::string plain = lower_case(rest);
  if (!plain.empty() && plain != "bps" && plain != "b/s" && plain != "bit/s" && plain != "bit") {
    throw ValueError(fmt::format("'{}' is not a unit of rate. Use Mbps, Gbps or Tbps", unit));
  }
  if (rest.starts_with('B')) {
    throw ValueError(fmt::format(
        "'{}' could be bytes or bits per second. A rate is in bits: write it as in 400Gbps", text));
  }
  const long double bits = number * factor_of(kPrefixes, unit.substr(0, prefix)).value_or(1);
  if (bits < 1e3L || bits > 1e14L)
    throw ValueError(fmt::format("'{}' is out of range. Use a rate from 1Kbps to 100Tbps", text));
  return Rate(static_cast<double>(bits));
}

double parse_power(std::string_view text) {
  constexpr std::array<Suffix, 3> kPowers{{{"", 1}, {"W", 1}, {"kW", 1e3L}}};
  const auto [number, digits, unit] = split(text, "900W");
  const auto factor = factor_of(kPowers, unit);
  if (!factor || number > 1e9L)
    throw ValueError(fmt::format("'{}' is not a power. Write it as in 15W or 1.2kW", text));
  return static_cast<double>(number * *factor);
}

std::uint64_t parse_integer(std::string_view text, std::uint64_t least, std::uint64_t most) {
  text = trim(text);
  // As a spreadsheet may write it.
  if (const std::size_t point = text.find('.'); point != std::string_view::npos && text.substr(point) == ".0")
    text.remove_suffix(2);
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || value < least || value > most) {
    throw ValueError(fmt::format("expected a whole number from {} to {}, not '{}'", least, most, text));
  }
  return value;
}

double parse_number(std::string_view text, double least, double most) {
  const auto [number, digits, unit] = split(text, "0.5");
  const auto value = static_cast<double>(number);
  if (!unit.empty() || value < least || value > most) {
    throw ValueError(fmt::format("expected a number from {} to {}, not '{}'", least, most, text));
  }
  return value;
}

double parse_probability(std::string_view text) {
  text = trim(text);
  return text.ends_with('%') ? parse_number(text.substr(0, text.size() - 1), 0, 100) / 100
                             : parse_number(text, 0, 1);
}

bool is_boolean(std::string_view text) {
  constexpr std::array<std::string_view, 6> kWords{"true", "false", "yes", "no", "on", "off"};
  return std::ranges::count(kWords, lower_case(text)) > 0;
}

bool parse_boolean(std::string_view text) {
  if (!is_boolean(text)) throw ValueError(fmt::format("expected true or false, not '{}'", text));
  const std::string word = lower_case(text);
  return word == "true" || word == "yes" || word == "on";
}

std::string show_size(double bytes) {
  std::size_t unit = 0;
  while (unit < 4 && bytes >= kSizes.at(unit + 1).factor) ++unit;
  return fmt::format("{:.4g} {}", bytes / static_cast<double>(kSizes.at(unit).factor), kSizes.at(unit).name);
}

std::string show_time(Time time) {
  const auto picoseconds = static_cast<double>(time.count());
  std::size_t unit = 1;
  while (unit < 4 && picoseconds >= kTimes.at(unit + 1).factor) ++unit;
  return fmt::format("{:.5g} {}", picoseconds / static_cast<double>(kTimes.at(unit).factor),
                     kTimes.at(unit).name);
}

std::string exact(Time time) {
  std::size_t unit = time == Time{} ? 1 : 4;
  while (time.count() % static_cast<std::int64_t>(kTimes.at(unit).factor) != 0) --unit;
  return fmt::format("{}{}", time.count() / static_cast<std::int64_t>(kTimes.at(unit).factor),
                     kTimes.at(unit).name);
}

std::string exact(Rate rate) {
  const double bits = rate.bits_per_second();
  return bits >= 1e9 ? fmt::format("{}Gbps", bits / 1e9) : fmt::format("{}Mbps", bits / 1e6);
}

}  // namespace verbatim::study
