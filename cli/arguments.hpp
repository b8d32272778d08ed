#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace verbatim::cli {

struct Arguments {
  enum class Command : std::uint8_t { kRun, kCheck, kExec, kInfo, kEmulatedInfo };
  Command command = Command::kRun;
  std::string scenario;
  std::vector<std::string> settings;
  std::optional<std::string> seed;
  std::string json;
  std::string junit;
  std::string pcap;
  std::string trace;
  std::optional<std::string> seeds;
  std::optional<std::string> jobs;
  std::optional<std::string> threads;
  bool keep_going = false;
  std::string clock = "wall";
  std::optional<std::string> timeout;
  std::vector<std::string> ptx;
  std::string hosts = "2";
  bool allow_idle = false;
  std::vector<std::string> program;
};

// Or the exit status, once it has printed help or an error.
std::variant<Arguments, int> parse_arguments(int argc, char** argv);

}  // namespace verbatim::cli
