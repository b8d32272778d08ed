#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace verbatim::study {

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
  std::string_view name;    // in expectations
  std::string_view suffix;  // added in result files
  Unit unit;
  bool per_workload;
};

// In the order of Metric.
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

// A metric that was not measured has no value.
struct Metrics {
  std::array<std::optional<double>, kMetrics.size()> values{};

  const std::optional<double>& operator[](Metric metric) const {
    return values.at(static_cast<std::size_t>(metric));
  }
  template <class T>
  void set(Metric metric, T value) {
    values.at(static_cast<std::size_t>(metric)) = static_cast<double>(value);
  }
  template <class T>
  void add(Metric metric, T value) {
    set(metric, (*this)[metric].value_or(0) + static_cast<double>(value));
  }
};

}  // namespace verbatim::study
