#include "study/sweep/grid.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "emu/sim/random.hpp"
#include "study/input/document/document.hpp"
#include "study/input/document/secrets.hpp"
#include "study/input/scenario/limits.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

constexpr std::size_t kLongestName = 80;

std::vector<std::string> split_values(std::string_view text) {
  std::vector<std::string> values(1);
  int depth = 0;
  char quote = 0;
  for (const char letter : text) {
    if (quote != 0) {
      quote = letter == quote ? '\0' : quote;
    } else if ((letter == '"' || letter == '\'') && (depth > 0 || trim(values.back()).empty())) {
      quote = letter;
    } else if (letter == '[' || letter == '{' || letter == ']' || letter == '}') {
      depth += letter == '[' || letter == '{' ? 1 : -1;
    } else if (letter == ',' && depth == 0) {
      values.emplace_back();
      continue;
    }
    values.back() += letter;
  }
  for (std::string& value : values) value = std::string(trim(value));
  return values;
}

}  // namespace

std::string Axis::label(std::size_t index) const {
  const std::string setting = key + "=" + values[index];
  return setting_without_secrets(setting) == setting ? values[index] : fmt::format("value {}", index + 1);
}

std::string Choice::label() const {
  std::string text;
  for (const std::string& value : values) text += (text.empty() ? "" : ", ") + value;
  return text.empty() ? "the scenario" : text;
}

std::vector<Axis> parse_axes(const std::vector<std::string>& flags) {
  std::vector<Axis> axes;
  for (const std::string& flag : flags) {
    const std::string place = "--vary " + flag;
    const std::size_t equals = flag.find('=');
    if (equals == std::string::npos)
      throw InputError(place, "expected KEY=A,B, as in fabric.routing=ecmp,spray");
    const std::string key(trim(flag.substr(0, equals)));
    const auto earlier = std::ranges::count(axes, key, &Axis::key);
    if (same_word(key, "seed")) throw InputError(place, "seeds are repeats of one choice. Use --seeds A..B");
    if (earlier > 0 && key != "variant")
      throw InputError(place, "this key is varied twice. Put its values in one list");
    const Axis& axis = axes.emplace_back(Axis{key, earlier > 0 ? fmt::format("{}_{}", key, earlier + 1) : key,
                                              split_values(flag.substr(equals + 1))});
    for (const std::string& value : axis.values) {
      if (value.empty()) throw InputError(place, "a value is empty. Remove the comma, or give one");
      if (std::ranges::count(axis.values, value) > 1)
        throw InputError(place, fmt::format("'{}' is listed twice. Remove one", value));
    }
  }
  return axes;
}

std::vector<Choice> combine(const std::vector<Axis>& axes, std::uint64_t seeds) {
  auto runs = static_cast<double>(seeds);
  for (const Axis& axis : axes) runs *= static_cast<double>(axis.values.size());
  if (runs > kMostRuns)
    throw InputError(
        "sweep", fmt::format("this makes {:.0f} runs, and the most is {}. Use fewer values or seeds", runs,
                             kMostRuns));
  std::vector<Choice> choices(1);
  for (const Axis& axis : axes) {
    std::vector<std::string> labels(axis.values.size());
    for (std::size_t index = 0; index < labels.size(); ++index) labels[index] = axis.label(index);
    for (const Choice& earlier : std::exchange(choices, {})) {
      for (std::size_t index = 0; index < labels.size(); ++index) {
        Choice& choice = choices.emplace_back(earlier);
        choice.values.push_back(labels[index]);
        choice.settings.push_back(axis.key + "=" + axis.values[index]);
      }
    }
  }
  return choices;
}

std::uint64_t fingerprint(std::string_view text, std::uint64_t earlier) {
  return sim::mix(earlier + std::hash<std::string_view>()(text));
}

std::string name_of(const Choice& choice, std::uint64_t seed) {
  std::string name;
  for (const char letter : choice.label().substr(0, kLongestName)) {
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0) {
      name += letter;
    } else if (!name.empty() && !name.ends_with('-')) {
      name += '-';
    }
  }
  std::uint64_t mark = 0;
  for (std::size_t axis = 0; const std::string& setting : choice.settings)
    mark = fingerprint(setting.substr(0, setting.find('=') + 1) + choice.values[axis++], mark);
  return fmt::format("{}{}{:010x}-seed{}", name, name.empty() || name.ends_with('-') ? "" : "-", mark >> 24,
                     seed);
}

}  // namespace verbatim::study
