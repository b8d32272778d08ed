#include "workloads/order.hpp"

#include <nlohmann/json.hpp>
#include <stdexcept>

namespace verbatim::workloads {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Errand, workload, first_slot, arguments, environment, directory)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Slot, rank, nic, host, errands)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Order, version, on_gpu, slots, job)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NicCounters, host, device, guid, counters)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankReport, host, lacks, lacks_gpu, way, nics, outcome_words, statuses)

using Json = nlohmann::json;

// A report is written in base 4, with characters that no label has.
constexpr std::string_view kDigits = "{|}~";
constexpr char kBegin = '\2';
constexpr char kEnd = '\3';

// MessagePack, whose strings may hold any bytes.
std::string encode(const Order& order) {
  std::string bytes;
  Json::to_msgpack(order, bytes);
  return bytes;
}

std::string encode(const RankReport& report) {
  std::string line(1, kBegin);
  for (const std::uint8_t byte : Json::to_msgpack(report)) {
    for (int shift = 0; shift < 8; shift += 2) line += kDigits[byte >> shift & 3];
  }
  return line + kEnd + '\n';
}

Order decode_order(std::string_view bytes) try {
  return Json::from_msgpack(bytes).get<Order>();
} catch (const Json::exception&) {
  throw std::runtime_error("its standard input holds no order of this version's");
}

std::vector<RankReport> decode_reports(std::string_view output, std::string& others) try {
  std::vector<RankReport> reports;
  for (std::size_t begin = 0; (begin = output.find(kBegin)) != std::string_view::npos;) {
    const std::size_t end = output.find(kEnd, begin);
    if (end == std::string_view::npos) return reports;  // it was cut short
    others += output.substr(0, output.rfind('\n', begin) + 1);
    std::vector<std::uint8_t> bytes;
    unsigned shift = 0;
    for (const char letter : output.substr(begin, end - begin)) {
      const std::size_t digit = kDigits.find(letter);
      if (digit == std::string_view::npos) continue;
      if (shift % 8 == 0) bytes.push_back(0);
      bytes.back() |= static_cast<std::uint8_t>(digit << shift % 8);
      shift += 2;
    }
    reports.push_back(Json::from_msgpack(bytes).get<RankReport>());
    output.remove_prefix(std::min(output.find('\n', end), output.size() - 1) + 1);
  }
  others += output;
  return reports;
} catch (const Json::exception&) {
  throw std::runtime_error(
      "the ranks' report is garbled. The launcher must pass rank 0's output on unchanged");
}

}  // namespace verbatim::workloads
