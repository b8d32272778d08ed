// What a launcher and its ranks on hardware tell each other. They share no file: rank 0 reads the order from
// its standard input, and prints all ranks' reports. The format is private to one version.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace verbatim::workloads {

// One rank of a user's command.
struct Errand {
  std::uint32_t workload;
  std::uint32_t first_slot;  // where the command's rank 0 runs
  std::vector<std::string> arguments;
  std::map<std::string, std::string> environment;
  std::string directory;
};

// A process of the launcher's, for one of the scenario's ranks.
struct Slot {
  std::uint32_t rank;
  std::uint32_t nic;  // its index in the scenario's host
  std::string host;   // its name in the host list, if there is one
  std::vector<Errand> errands;
};

struct Order {
  std::string version;
  bool on_gpu = false;
  std::vector<Slot> slots;
  std::string job;  // the bytes of its file
};

struct NicCounters {
  std::string host;
  std::string device;
  std::string guid;
  std::map<std::string, std::uint64_t> counters;  // by how much each has risen
};

struct RankReport {
  std::string host;
  std::string lacks;  // what its machine lacks; if any rank's is not empty, nothing has run
  bool lacks_gpu = false;
  std::string way;  // its transport, NIC, doorbell and memory
  std::vector<NicCounters> nics;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> outcome_words;  // those that are not 0, by index
  std::vector<int> statuses;  // of its errands, as from waitpid; -1 for one that was cut short
};

std::string encode(const Order& order);
// A line, which survives being cut into pieces that each get a label, as launchers do to output.
std::string encode(const RankReport& report);
// These throw std::runtime_error.
Order decode_order(std::string_view bytes);
// The lines that hold no report go to `others`.
std::vector<RankReport> decode_reports(std::string_view output, std::string& others);

}  // namespace verbatim::workloads
