// `verbatim compare`: reads two result files, called A and B, and prints their values side by side.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "study/input/text/text_file.hpp"
#include "study/report/report.hpp"

namespace verbatim::study {
namespace {

constexpr int kMaxJsonDepth = 40;  // above the nesting of any scenario that a result can hold
constexpr std::size_t kMaxComparedRows = 12;

// Values in the order of their file. Values of A and B are matched by name.
template <class Value>
using NamedValues = std::vector<std::pair<std::string, Value>>;

struct Measurement {
  std::optional<double> value;  // empty if the run did not measure it
  Unit unit;
};

// The parts of one result file that are compared.
struct ComparedResult {
  std::string heading;
  NamedValues<Measurement> metrics;
  NamedValues<Measurement> workload_metrics;
  NamedValues<Measurement> completion_times;
  NamedValues<std::string> expectations;
  NamedValues<std::string> scenario_keys;
};

// One name, with its value in each file that has it.
template <class Value>
struct ValuePair {
  std::string name;
  std::optional<Value> in_a{};
  std::optional<Value> in_b{};
};

std::optional<double> read_number(const nlohmann::json& number) {
  constexpr double kMaxMagnitude = 9e15;  // a longer time in nanoseconds would overflow the clock
  if (number.is_null()) return std::nullopt;
  const auto value = number.get<double>();
  if (value < -kMaxMagnitude || value > kMaxMagnitude)
    throw std::range_error("a number in it is out of range");
  return value;
}

Measurement read_metric(const nlohmann::json& metrics, const MetricInfo& metric) {
  const std::string key = fmt::format("{}{}", metric.name, metric.unit_suffix);
  return {.value = read_number(metrics.value(key, nlohmann::json())), .unit = metric.unit};
}

NamedValues<Measurement> read_workload_metrics(const nlohmann::json& workloads) {
  if (workloads.size() <= 1) return {};  // they would only repeat the metrics of the whole run
  NamedValues<Measurement> values;
  for (const nlohmann::json& workload : workloads) {
    for (const Metric metric :
         {Metric::kDuration, Metric::kFctP99, Metric::kGoodput, Metric::kBusBandwidth}) {
      values.emplace_back(
          fmt::format("{}.{}", workload.at("name").get<std::string>(), metric_info(metric).name),
          read_metric(workload.at("metrics"), metric_info(metric)));
    }
  }
  return values;
}

// A flow is named by its workload and its ranks. Further flows with the same name get a number.
NamedValues<Measurement> read_completion_times(const nlohmann::json& flows) {
  NamedValues<Measurement> values;
  std::map<std::string, int> occurrences;
  for (const nlohmann::json& flow : flows) {
    const std::string name =
        fmt::format("{} {} to {}", flow.at("workload").get<std::string>(), flow.at("src").dump(),
                    flow.at("dst").is_null() ? "-" : flow.at("dst").dump());
    const int number = ++occurrences[name];
    values.emplace_back(number > 1 ? fmt::format("{} ({})", name, number) : name,
                        Measurement{.value = read_number(flow.at("fct_ns")), .unit = Unit::kNanoseconds});
  }
  return values;
}

std::string expectation_verdict(const nlohmann::json& expectation) {
  if (expectation.at("actual").is_null()) return "not measured";
  return expectation.at("holds").get<bool>() ? "holds" : "fails";
}

// Turns JSON pointers such as /fabric/mtu into keys such as fabric.mtu.
NamedValues<std::string> read_scenario_keys(const nlohmann::json& scenario) {
  NamedValues<std::string> values;
  const nlohmann::json by_pointer = scenario.flatten();
  for (const auto& [pointer, value] : by_pointer.items()) {
    if (value.is_null()) continue;
    std::string key = pointer.substr(pointer.empty() ? 0 : 1);
    std::ranges::replace(key, '/', '.');
    values.emplace_back(key, value.is_string() ? value.get<std::string>() : value.dump());
  }
  return values;
}

ComparedResult read_compared_result(const nlohmann::json& json) {
  ComparedResult result;
  result.heading = fmt::format("on {}, seed {}, verdict {}", json.value("on", "emulator"),
                               json.at("seed").get<std::uint64_t>(), json.at("verdict").get<std::string>());
  for (const MetricInfo& metric : kMetrics)
    result.metrics.emplace_back(metric.name, read_metric(json.at("metrics"), metric));
  result.workload_metrics = read_workload_metrics(json.value("workloads", nlohmann::json::array()));
  result.completion_times = read_completion_times(json.at("flows"));
  for (const nlohmann::json& expectation : json.at("expectations"))
    result.expectations.emplace_back(expectation.at("text").get<std::string>(),
                                     expectation_verdict(expectation));
  result.scenario_keys = read_scenario_keys(json.value("scenario", nlohmann::json::object()));
  return result;
}

ComparedResult load_compared_result(const std::filesystem::path& file) {
  constexpr std::size_t kMaxQuotedErrorLength = 200;
  const auto input_error = [&](const std::string& reason) {
    return InputError(file.string(), reason + ". Name a file that `verbatim run --json` has written");
  };
  if (std::error_code error; !exists(file, error) || is_directory(file, error))
    throw input_error("this file cannot be read");
  const std::string text = read_text_file(file, "compare", kMaxResultBytes);
  const auto limit_depth = [](int depth, nlohmann::json::parse_event_t /*event*/,
                              const nlohmann::json& /*parsed*/) {
    if (depth > kMaxJsonDepth) throw std::range_error("its JSON is nested too deeply");
    return true;
  };
  try {
    const nlohmann::json json = nlohmann::json::parse(text, limit_depth);
    if (const int version = json.at("version").get<int>(); version > kResultVersion)
      throw InputError(file.string(),
                       fmt::format("this result has format version {}. Use a newer Verbatim", version));
    return read_compared_result(json);
  } catch (const nlohmann::json::exception& error) {
    // The library's message starts with an error code, which is left out.
    const std::string_view message = error.what();
    throw input_error(fmt::format("this file is not a result ({})",
                                  message.substr(message.find(' ') + 1, kMaxQuotedErrorLength)));
  } catch (const std::range_error& error) {
    throw input_error(error.what());
  }
}

// The names of A come first, followed by the names that only B has.
template <class Value>
std::vector<ValuePair<Value>> match_by_name(const NamedValues<Value>& of_a, const NamedValues<Value>& of_b) {
  std::vector<ValuePair<Value>> pairs;
  std::map<std::string, std::size_t> index_of_name;
  const auto pair_named = [&](const std::string& name) -> ValuePair<Value>& {
    const auto [entry, is_new] = index_of_name.try_emplace(name, pairs.size());
    if (is_new) pairs.push_back({.name = name});
    return pairs[entry->second];
  };
  for (const auto& [name, value] : of_a) pair_named(name).in_a = value;
  for (const auto& [name, value] : of_b) pair_named(name).in_b = value;
  return pairs;
}

bool is_measured(const std::optional<Measurement>& measurement) { return measurement && measurement->value; }

// B divided by A, if both were measured and A is positive.
std::optional<double> ratio_of(const ValuePair<Measurement>& pair) {
  if (!is_measured(pair.in_a) || !is_measured(pair.in_b) || *pair.in_a->value <= 0) return std::nullopt;
  return *pair.in_b->value / *pair.in_a->value;
}

std::string measurement_table(const std::string& title, const std::vector<ValuePair<Measurement>>& pairs) {
  const auto cell = [](const std::optional<Measurement>& measurement) {
    return measurement ? format_metric(measurement->value, measurement->unit) : "-";
  };
  std::vector<Row> rows{{title, "A", "B", "B / A"}};
  for (const ValuePair<Measurement>& pair : pairs) {
    if (!is_measured(pair.in_a) && !is_measured(pair.in_b)) continue;
    const std::optional<double> ratio = ratio_of(pair);
    rows.push_back({pair.name, cell(pair.in_a), cell(pair.in_b), ratio ? fmt::format("{:.3f}", *ratio) : ""});
  }
  return rows.size() > 1 ? format_table(rows, "<>>>") : "";
}

std::string completion_time_table(std::vector<ValuePair<Measurement>> pairs) {
  const std::size_t flow_count = pairs.size();
  if (flow_count <= kMaxComparedRows) return measurement_table("completion time", pairs);
  // A flow without a ratio, such as one that completed in only one run, counts as differing most.
  std::ranges::stable_sort(pairs, std::greater{}, [](const ValuePair<Measurement>& pair) {
    const std::optional<double> ratio = ratio_of(pair);
    return ratio > 0 ? std::abs(std::log(*ratio)) : INFINITY;
  });
  pairs.resize(kMaxComparedRows);
  return measurement_table("completion time", pairs) +
         fmt::format("  (the {} of {} flows that differ most)\n", kMaxComparedRows, flow_count);
}

std::string text_pair_table(const std::string& title, const std::vector<ValuePair<std::string>>& pairs) {
  if (pairs.empty()) return "";
  std::vector<Row> rows{{title, "A", "B"}};
  for (const auto& [name, in_a, in_b] : pairs) rows.push_back({name, in_a.value_or("-"), in_b.value_or("-")});
  return format_table(rows, "<<<");
}

std::string scenario_difference_table(std::vector<ValuePair<std::string>> pairs) {
  std::erase_if(pairs, [](const ValuePair<std::string>& pair) { return pair.in_a == pair.in_b; });
  const std::size_t difference_count = pairs.size();
  pairs.resize(std::min(difference_count, kMaxComparedRows));
  std::string text = text_pair_table("the scenarios differ in", pairs);
  if (difference_count > kMaxComparedRows)
    text += fmt::format("  (the first {} of {} differences)\n", kMaxComparedRows, difference_count);
  return text;
}

}  // namespace

std::string compare_result_files(const std::filesystem::path& first, const std::filesystem::path& second) {
  const ComparedResult result_a = load_compared_result(first);
  const ComparedResult result_b = load_compared_result(second);
  std::string text = fmt::format("A: {}: {}\nB: {}: {}\n", first.string(), result_a.heading, second.string(),
                                 result_b.heading);
  text += measurement_table("metric", match_by_name(result_a.metrics, result_b.metrics));
  text += measurement_table("workload", match_by_name(result_a.workload_metrics, result_b.workload_metrics));
  text += completion_time_table(match_by_name(result_a.completion_times, result_b.completion_times));
  text += text_pair_table("expectation", match_by_name(result_a.expectations, result_b.expectations));
  text += scenario_difference_table(match_by_name(result_a.scenario_keys, result_b.scenario_keys));
  return text;
}

}  // namespace verbatim::study
