// Each --vary flag is an "axis" of the sweep, and a "choice" takes one value from every axis.
#include "study/sweep/grid.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "emu/sim/random.hpp"
#include "study/input/document/document.hpp"
#include "study/input/document/secrets.hpp"
#include "study/input/limits.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

constexpr std::size_t kMaxLabelLengthInName = 80;

// Splits at the commas that are outside brackets and quotes. Outside brackets, a quotation mark counts only
// at the start of a value.
std::vector<std::string> split_values(std::string_view text) {
  constexpr char kNoQuote = '\0';
  std::vector<std::string> values(1);
  int bracket_depth = 0;
  char open_quote = kNoQuote;
  for (const char character : text) {
    if (open_quote != kNoQuote) {
      if (character == open_quote) open_quote = kNoQuote;
    } else if (character == '"' || character == '\'') {
      if (bracket_depth > 0 || trim(values.back()).empty()) open_quote = character;
    } else if (character == '[' || character == '{') {
      ++bracket_depth;
    } else if (character == ']' || character == '}') {
      --bracket_depth;
    } else if (character == ',' && bracket_depth == 0) {
      values.emplace_back();
      continue;
    }
    values.back() += character;
  }
  for (std::string& value : values) value = std::string(trim(value));
  return values;
}

}  // namespace

std::string Axis::label(std::size_t index) const {
  const std::string setting = key + "=" + values[index];
  const bool may_be_secret = setting_without_secrets(setting) != setting;
  return may_be_secret ? fmt::format("value {}", index + 1) : values[index];
}

std::string Choice::label() const {
  return value_labels.empty() ? "the scenario" : fmt::format("{}", fmt::join(value_labels, ", "));
}

std::vector<Axis> parse_axes(const std::vector<std::string>& flags) {
  std::vector<Axis> axes;
  for (const std::string& flag : flags) {
    const std::string place = "--vary " + flag;
    const std::size_t equals = flag.find('=');
    if (equals == std::string::npos)
      throw InputError(place, "expected KEY=A,B, as in fabric.routing=ecmp,spray");
    const std::string key(trim(flag.substr(0, equals)));
    const auto earlier_uses = std::ranges::count(axes, key, &Axis::key);
    if (equals_ignoring_case(key, "seed"))
      throw InputError(place, "the seed cannot be varied with --vary. Use --seeds A..B");
    if (earlier_uses > 0 && key != "variant")
      throw InputError(place, "this key is varied twice. Put its values in one list");
    Axis axis{.key = key,
              .title = earlier_uses > 0 ? fmt::format("{}_{}", key, earlier_uses + 1) : key,
              .values = split_values(flag.substr(equals + 1))};
    for (const std::string& value : axis.values) {
      if (value.empty()) throw InputError(place, "a value is empty. Give a value, or remove the extra comma");
      if (std::ranges::count(axis.values, value) > 1)
        throw InputError(place, fmt::format("'{}' is listed twice. Remove one", value));
    }
    axes.push_back(std::move(axis));
  }
  return axes;
}

std::vector<Choice> make_choices(const std::vector<Axis>& axes, std::uint64_t seed_count) {
  auto run_count = static_cast<double>(seed_count);  // a double cannot overflow here
  for (const Axis& axis : axes) run_count *= static_cast<double>(axis.values.size());
  if (run_count > kMaxSweepRuns) {
    throw InputError("sweep",
                     fmt::format("this makes {:.0f} runs, but the limit is {}. Use fewer values or seeds",
                                 run_count, kMaxSweepRuns));
  }
  std::vector<Choice> choices(1);
  for (const Axis& axis : axes) {
    std::vector<std::string> labels(axis.values.size());
    for (std::size_t index = 0; index < labels.size(); ++index) labels[index] = axis.label(index);
    std::vector<Choice> extended;
    for (const Choice& partial : choices) {
      for (std::size_t index = 0; index < labels.size(); ++index) {
        Choice& choice = extended.emplace_back(partial);
        choice.value_labels.push_back(labels[index]);
        choice.settings.push_back(axis.key + "=" + axis.values[index]);
      }
    }
    choices = std::move(extended);
  }
  return choices;
}

std::uint64_t fingerprint(std::string_view text, std::uint64_t previous) {
  return sim::mix(previous + std::hash<std::string_view>()(text));
}

// The name is LABEL-HASH-seedN. The hash tells apart labels that differ only in punctuation or past the
// length at which LABEL is cut off.
std::string run_name(const Choice& choice, std::uint64_t seed) {
  constexpr unsigned kHashBits = 40;  // ten hexadecimal digits
  std::string prefix;
  const auto end_word = [&] {
    if (!prefix.empty() && !prefix.ends_with('-')) prefix += '-';
  };
  for (const char character : choice.label().substr(0, kMaxLabelLengthInName)) {
    if (std::isalnum(static_cast<unsigned char>(character)) != 0) {
      prefix += character;
    } else {
      end_word();
    }
  }
  end_word();
  // Labels are hashed instead of values, so that the name reveals nothing about a secret.
  std::uint64_t hash = 0;
  for (std::size_t axis = 0; axis < choice.settings.size(); ++axis) {
    const std::string& setting = choice.settings[axis];
    hash = fingerprint(setting.substr(0, setting.find('=') + 1) + choice.value_labels[axis], hash);
  }
  return fmt::format("{}{:010x}-seed{}", prefix, hash >> (64 - kHashBits), seed);
}

}  // namespace verbatim::study
