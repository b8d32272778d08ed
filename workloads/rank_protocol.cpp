// Both messages are serialized as MessagePack, because its strings can hold arbitrary bytes.
#include "workloads/rank_protocol.hpp"

#include <nlohmann/json.hpp>
#include <stdexcept>

namespace verbatim::workloads {

using Json = nlohmann::json;

// A report can hold many words, so each is written as a pair without field names.
void to_json(Json& json, const OutcomeWord& word) { json = Json::array({word.index, word.value}); }
void from_json(const Json& json, OutcomeWord& word) { word = {.index = json.at(0), .value = json.at(1)}; }

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UserCommand, workload, first_slot, arguments, environment, directory)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Slot, rank, nic, host, commands)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunRequest, version, on_gpu, slots, job_file)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NicCounters, host, device, guid, counters)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankReport, host, hardware_error, is_gpu_error, transport_summary, nics,
                                   outcome_words, command_statuses)

namespace {

// A launcher such as mpirun may break a line of output into pieces, and put a label before each piece. So a
// report is written in base 4, low digit first, with four digits that no launcher uses in its labels. The
// decoder can then skip all other characters.
constexpr std::string_view kDigits = "{|}~";
constexpr unsigned kBitsPerDigit = 2;
constexpr char kReportStart = '\2';  // ASCII STX
constexpr char kReportEnd = '\3';    // ASCII ETX

std::vector<std::uint8_t> decode_base4(std::string_view text) {
  std::vector<std::uint8_t> bytes;
  unsigned shift = 0;
  for (const char character : text) {
    const std::size_t digit = kDigits.find(character);
    if (digit == std::string_view::npos) continue;
    if (shift == 0) bytes.push_back(0);
    bytes.back() |= static_cast<std::uint8_t>(digit << shift);
    shift = (shift + kBitsPerDigit) % 8;
  }
  return bytes;
}

}  // namespace

std::string encode_request(const RunRequest& request) {
  std::string bytes;
  Json::to_msgpack(request, bytes);
  return bytes;
}

RunRequest decode_request(std::string_view bytes) try {
  return Json::from_msgpack(bytes).get<RunRequest>();
} catch (const Json::exception&) {
  throw std::runtime_error(
      "rank 0's standard input does not hold a request from this version of Verbatim. Install the same "
      "version on every machine");
}

std::string encode_report(const RankReport& report) {
  std::string line(1, kReportStart);
  for (const std::uint8_t byte : Json::to_msgpack(report)) {
    for (unsigned shift = 0; shift < 8; shift += kBitsPerDigit)
      line += kDigits[(byte >> shift) % kDigits.size()];
  }
  return line + kReportEnd + '\n';
}

std::vector<RankReport> decode_reports(std::string_view output, std::string& other_lines) try {
  constexpr std::size_t kNotFound = std::string_view::npos;
  std::vector<RankReport> reports;
  for (std::size_t start = output.find(kReportStart); start != kNotFound; start = output.find(kReportStart)) {
    const std::size_t end = output.find(kReportEnd, start);
    if (end == kNotFound) return reports;  // the last report is incomplete
    const std::size_t previous_newline = output.rfind('\n', start);
    if (previous_newline != kNotFound) other_lines += output.substr(0, previous_newline + 1);
    reports.push_back(Json::from_msgpack(decode_base4(output.substr(start, end - start))).get<RankReport>());
    const std::size_t next_newline = output.find('\n', end);
    output.remove_prefix(next_newline != kNotFound ? next_newline + 1 : output.size());
  }
  other_lines += output;
  return reports;
} catch (const Json::exception&) {
  throw std::runtime_error("a rank's report is garbled. The launcher must pass on rank 0's output unchanged");
}

}  // namespace verbatim::workloads
