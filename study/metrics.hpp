// The metrics of a run: their names, their units and a container for their values. Expectations in a scenario
// refer to metrics by these names, and summaries, result files and sweeps show them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace verbatim::study {

// FCT is flow completion time. A hop is one packet or cell crossing one link.
enum class Metric : std::uint8_t {
  kSimTime,
  kFlowsCompleted,
  kFlowsFailed,
  kBytesVerified,
  kDataErrors,
  kWqes,
  kDoorbells,
  kGpuInstructions,
  kGpuFences,
  kDataPacketHops,
  kCellHops,
  kNvlinkHops,
  kDrops,
  kRetransmits,
  kPfcPauses,
  kEcnMarks,
  kCnps,
  kQueuePeak,
  kFctP50,
  kFctP99,
  kFctMax,
  kGoodput,
  kDuration,
  kAlgorithmBandwidth,
  kBusBandwidth,
};

enum class Unit : std::uint8_t { kCount, kBytes, kNanoseconds, kGbps, kGigabytesPerSecond };

struct MetricInfo {
  std::string_view name;    // The name that expectations use.
  std::string_view suffix;  // A result file appends this to the name, to show the unit.
  Unit unit;
  bool per_workload;  // False if only the run as a whole has this metric.
};

// Has one row for each Metric, in the same order.
inline constexpr std::array<MetricInfo, 25> kMetrics{{
    {"sim_time", "_ns", Unit::kNanoseconds, true},
    {"flows_completed", "", Unit::kCount, true},
    {"flows_failed", "", Unit::kCount, true},
    {"bytes_verified", "", Unit::kBytes, true},
    {"data_errors", "", Unit::kCount, true},
    {"wqes", "", Unit::kCount, true},
    {"doorbells", "", Unit::kCount, true},
    {"gpu_instructions", "", Unit::kCount, false},
    {"gpu_fences", "", Unit::kCount, false},
    {"data_packet_hops", "", Unit::kCount, false},
    {"cell_hops", "", Unit::kCount, false},
    {"nvlink_hops", "", Unit::kCount, false},
    {"drops", "", Unit::kCount, true},
    {"retransmits", "", Unit::kCount, true},
    {"pfc_pauses", "", Unit::kCount, false},
    {"ecn_marks", "", Unit::kCount, true},
    {"cnps", "", Unit::kCount, true},
    {"queue_peak", "_bytes", Unit::kBytes, false},
    {"fct_p50", "_ns", Unit::kNanoseconds, true},
    {"fct_p99", "_ns", Unit::kNanoseconds, true},
    {"fct_max", "_ns", Unit::kNanoseconds, true},
    {"goodput", "_gbps", Unit::kGbps, true},
    {"duration", "_ns", Unit::kNanoseconds, true},
    {"algbw", "_gbytes_per_s", Unit::kGigabytesPerSecond, true},
    {"busbw", "_gbytes_per_s", Unit::kGigabytesPerSecond, true},
}};

constexpr const MetricInfo& info(Metric metric) { return kMetrics.at(static_cast<std::size_t>(metric)); }

// The metrics of one workload or of a whole run. A metric that was not measured has no value.
struct Metrics {
  std::array<std::optional<double>, kMetrics.size()> values{};

  const std::optional<double>& operator[](Metric metric) const {
    return values.at(static_cast<std::size_t>(metric));
  }
  template <class T>
  void set(Metric metric, T value) {
    values.at(static_cast<std::size_t>(metric)) = static_cast<double>(value);
  }
  // Treats an unmeasured metric as 0, so adding 0 marks a metric as measured.
  template <class T>
  void add(Metric metric, T value) {
    set(metric, (*this)[metric].value_or(0) + static_cast<double>(value));
  }
};

}  // namespace verbatim::study
