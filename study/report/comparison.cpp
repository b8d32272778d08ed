// Two result files, side by side.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "study/input/text/text_file.hpp"
#include "study/report/report.hpp"

namespace verbatim::study {
namespace {

using Figure = std::optional<double>;
template <class T>
using Both = std::array<T, 2>;

constexpr int kDeepest = 40;
constexpr std::size_t kMostRows = 12;

// What is compared, by a name that is the same in both files, in the order of the file.
template <class Value>
using Named = std::vector<std::pair<std::string, Value>>;

struct Measure {
  Figure value;
  Unit unit;
};

struct Side {
  std::string heading;
  Named<Measure> metrics;
  Named<Measure> workloads;
  Named<Measure> flows;
  Named<std::string> expectations;
  Named<std::string> scenario;
};

Figure figure_of(const nlohmann::json& number) {
  constexpr double kLargest = 9e15;  // in nanoseconds, more than the clock can hold
  if (number.is_null()) return std::nullopt;
  if (number.get<double>() < -kLargest || number.get<double>() > kLargest)
    throw std::range_error("a figure is out of range");
  return number.get<double>();
}

Measure measure_of(const nlohmann::json& metrics, const MetricInfo& metric) {
  return {figure_of(metrics.value(fmt::format("{}{}", metric.name, metric.suffix), nlohmann::json())),
          metric.unit};
}

Side read_side(const nlohmann::json& result) {
  Side side;
  side.heading = fmt::format("on {}, seed {}, verdict {}", result.value("on", "emulator"),
                             result.at("seed").get<std::uint64_t>(), result.at("verdict").get<std::string>());
  for (const MetricInfo& metric : kMetrics)
    side.metrics.emplace_back(metric.name, measure_of(result.at("metrics"), metric));
  const nlohmann::json workloads = result.value("workloads", nlohmann::json::array());
  for (const nlohmann::json& workload : workloads.size() > 1 ? workloads : nlohmann::json::array()) {
    for (const Metric metric :
         {Metric::kDuration, Metric::kFctP99, Metric::kGoodput, Metric::kBusBandwidth}) {
      side.workloads.emplace_back(
          fmt::format("{}.{}", workload.at("name").get<std::string>(), info(metric).name),
          measure_of(workload.at("metrics"), info(metric)));
    }
  }
  std::map<std::string, int> seen;
  for (const nlohmann::json& flow : result.at("flows")) {
    const std::string name =
        fmt::format("{} {} to {}", flow.at("workload").get<std::string>(), flow.at("src").dump(),
                    flow.at("dst").is_null() ? "-" : flow.at("dst").dump());
    const int number = ++seen[name];
    side.flows.emplace_back(number > 1 ? fmt::format("{} ({})", name, number) : name,
                            Measure{figure_of(flow.at("fct_ns")), Unit::kNanoseconds});
  }
  for (const nlohmann::json& expectation : result.at("expectations")) {
    side.expectations.emplace_back(expectation.at("text").get<std::string>(),
                                   expectation.at("actual").is_null()    ? "not measured"
                                   : expectation.at("holds").get<bool>() ? "holds"
                                                                         : "fails");
  }
  const nlohmann::json keys = result.value("scenario", nlohmann::json::object()).flatten();
  for (const auto& [pointer, value] : keys.items()) {
    std::string key = pointer.substr(pointer.empty() ? 0 : 1);
    std::ranges::replace(key, '/', '.');
    if (!value.is_null())
      side.scenario.emplace_back(key, value.is_string() ? value.get<std::string>() : value.dump());
  }
  return side;
}

Side read_side(const std::filesystem::path& file) {
  const auto refuse = [&](const std::string& why) {
    return InputError(file.string(), why + ". Name a file that `verbatim run --json` has written");
  };
  if (std::error_code error; !exists(file, error) || is_directory(file, error))
    throw refuse("it cannot be read");
  const std::string text = read_text_file(file, "compare", kLargestResult);
  const auto shallow = [](int depth, nlohmann::json::parse_event_t /*event*/,
                          const nlohmann::json& /*parsed*/) {
    return depth <= kDeepest ? true : throw std::range_error("it nests too deeply");
  };
  try {
    const nlohmann::json result = nlohmann::json::parse(text, shallow);
    if (const int version = result.at("version").get<int>(); version > kResultVersion)
      throw InputError(file.string(), fmt::format("it is of version {}. Use a later Verbatim", version));
    return read_side(result);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();
    throw refuse(fmt::format("it is no result ({})", message.substr(message.find(' ') + 1, 200)));
  } catch (const std::range_error& error) {
    throw refuse(error.what());
  }
}

// Those of the first, and then those that only the second has.
template <class Value>
Named<Both<std::optional<Value>>> pair_up(const Named<Value>& first, const Named<Value>& second) {
  Named<Both<std::optional<Value>>> pairs;
  std::map<std::string, std::size_t> places;
  for (std::size_t side = 0; const Named<Value>* values : {&first, &second}) {
    for (const auto& [name, value] : *values) {
      const auto [place, added] = places.try_emplace(name, pairs.size());
      if (added) pairs.push_back({name, {}});
      pairs[place->second].second.at(side) = value;
    }
    ++side;
  }
  return pairs;
}

Figure ratio_of(const Both<std::optional<Measure>>& both) {
  const auto& [first, second] = both;
  return first && second && first->value > 0 && second->value ? Figure(*second->value / *first->value)
                                                              : std::nullopt;
}

std::string figures(const std::string& title, const Named<Both<std::optional<Measure>>>& pairs) {
  const auto cell = [](const std::optional<Measure>& measure) {
    return measure ? show(measure->value, measure->unit) : "-";
  };
  std::vector<Row> rows{{title, "A", "B", "B / A"}};
  for (const auto& [name, both] : pairs) {
    const Figure ratio = ratio_of(both);
    if (std::ranges::any_of(both, [](const auto& measure) { return measure && measure->value; }))
      rows.push_back({name, cell(both[0]), cell(both[1]), ratio ? fmt::format("{:.3f}", *ratio) : ""});
  }
  return rows.size() > 1 ? table(rows, "<>>>") : "";
}

std::string flows(const Side& first, const Side& second) {
  auto pairs = pair_up(first.flows, second.flows);
  const std::size_t count = pairs.size();
  if (count <= kMostRows) return figures("completion time", pairs);
  std::ranges::stable_sort(pairs, std::greater{}, [](const auto& pair) {
    const Figure ratio = ratio_of(pair.second);
    return ratio > 0 ? std::abs(std::log(*ratio)) : INFINITY;
  });
  pairs.resize(kMostRows);
  return figures("completion time", pairs) +
         fmt::format("  (the {} of {} flows that differ most)\n", kMostRows, count);
}

std::string words(const std::string& title, const Named<std::string>& first, const Named<std::string>& second,
                  bool only_differences) {
  std::vector<Row> rows{{title, "A", "B"}};
  for (const auto& [name, both] : pair_up(first, second)) {
    if (!only_differences || both[0] != both[1])
      rows.push_back({name, both[0].value_or("-"), both[1].value_or("-")});
  }
  const std::size_t count = rows.size() - 1;
  if (!only_differences || count <= kMostRows) return count > 0 ? table(rows, "<<<") : "";
  rows.resize(kMostRows + 1);
  return table(rows, "<<<") + fmt::format("  (the first {} of {} differences)\n", kMostRows, count);
}

}  // namespace

std::string compare(const std::filesystem::path& first, const std::filesystem::path& second) {
  const Side a = read_side(first);
  const Side b = read_side(second);
  return fmt::format("A: {}: {}\nB: {}: {}\n", first.string(), a.heading, second.string(), b.heading) +
         figures("metric", pair_up(a.metrics, b.metrics)) +
         figures("workload", pair_up(a.workloads, b.workloads)) + flows(a, b) +
         words("expectation", a.expectations, b.expectations, false) +
         words("the scenarios differ in", a.scenario, b.scenario, true);
}

}  // namespace verbatim::study
