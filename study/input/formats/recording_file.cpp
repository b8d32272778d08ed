// A recording lists connections and then messages; format_recording(), at the end of this file, shows the
// layout. A message's conditions are the earlier messages that its sender waits for, and its gap is a delay
// before it is sent.
#include "study/input/formats/recording_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

#include "device/detail/queue_pair.hpp"
#include "study/input/limits.hpp"
#include "study/input/text/line_reader.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

using workloads::Recording;

constexpr std::string_view kRecordingMagic = "verbatim-traffic";
constexpr std::uint64_t kRecordingVersion = 1;
// The names are in the order of Recording::Operation.
constexpr std::array<std::string_view, 4> kOperationNames{"write", "send", "read", "atomic"};

std::uint32_t parse_uint32(std::string_view text, std::uint64_t min, std::uint64_t max) {
  return static_cast<std::uint32_t>(parse_integer(text, min, max));
}

class RecordingParser {
 public:
  RecordingParser(const std::string& text, const std::string& file_name) : lines_(text, file_name) {}

  Recording parse() {
    try {
      if (read_named_number(kRecordingMagic, UINT32_MAX) != kRecordingVersion) {
        throw ValueError(fmt::format("this Verbatim reads recordings of version {}. Use a newer Verbatim",
                                     kRecordingVersion));
      }
      recording_.rank_count = read_named_number("ranks", kMaxHosts);
      read_connections();
      read_messages();
    } catch (const ValueError& error) {
      lines_.fail(error.what());
    }
    return std::move(recording_);
  }

 private:
  static constexpr std::size_t kMessageTokens = 4;
  static constexpr std::size_t kConditionTokens = 3;

  // Reads a line such as `ranks 8`.
  std::uint32_t read_named_number(std::string_view name, std::uint64_t max) {
    const Tokens& tokens = lines_.next_line();
    if (tokens.size() != 2 || !equals_ignoring_case(tokens[0], name))
      throw ValueError(fmt::format("expected `{} N`. Name a file that --record wrote", name));
    if (tokens[1] == "0") throw ValueError("the recording is empty. Record a program that sends something");
    return parse_uint32(tokens[1], 1, max);
  }

  void read_connections() {
    const std::uint32_t count = read_named_number("connections", kMaxFlows);
    while (recording_.connections.size() < count) {
      const Tokens& tokens = lines_.require_line(4, "src dst class src_port");
      recording_.connections.push_back(
          {.source = parse_uint32(tokens[0], 0, recording_.rank_count - 1),
           .destination = parse_uint32(tokens[1], 0, recording_.rank_count - 1),
           .priority = static_cast<std::uint8_t>(parse_integer(tokens[2], 0, kMaxFlowPriority)),
           .source_port = static_cast<std::uint16_t>(parse_integer(tokens[3], 0, UINT16_MAX))});
    }
  }

  void read_messages() {
    messages_posted_.resize(recording_.connections.size());
    const std::uint32_t count = read_named_number("messages", kMaxMessages);
    while (recording_.messages.size() < count) {
      const Tokens& tokens = lines_.next_line();
      if (tokens.empty()) {
        throw ValueError(
            fmt::format("the file ends {} message(s) too soon. Copy it again, or lower `messages`",
                        count - recording_.messages.size()));
      }
      const Recording::Message& message = recording_.messages.emplace_back(parse_message(tokens));
      ++messages_posted_[message.connection];
    }
    if (!lines_.next_line().empty())
      throw ValueError("the file has more messages than its `messages` line declares. Correct the count");
  }

  Recording::Message parse_message(const Tokens& tokens) const {
    const std::string name = to_lower(tokens[0]);
    const auto* const operation = std::ranges::find(kOperationNames, name);
    if (operation == kOperationNames.end())
      throw ValueError(
          fmt::format("unknown operation '{}'. {}", name, suggest_choices(name, kOperationNames)));
    if (tokens.size() < kMessageTokens || (tokens.size() - kMessageTokens) % kConditionTokens != 0) {
      throw ValueError(
          "expected `OPERATION CONNECTION BYTES GAP_NS`, and then any number of `arrived|completed "
          "CONNECTION MESSAGES`");
    }
    Recording::Message message{
        .connection = parse_connection_index(tokens[1]),
        .operation = static_cast<Recording::Operation>(operation - kOperationNames.begin()),
        .bytes = parse_uint32(tokens[2], 0, gdaki::kMaxMessageBytes),
        .gap_ns = parse_integer(tokens[3], 0, static_cast<std::uint64_t>(kMaxWaitNs))};
    const std::uint32_t sender = recording_.connections[message.connection].source;
    for (std::size_t i = kMessageTokens; i < tokens.size(); i += kConditionTokens)
      message.conditions.push_back(parse_condition(std::span(tokens).subspan(i, kConditionTokens), sender));
    return message;
  }

  // Parses `arrived|completed CONNECTION MESSAGES`. A rank can wait only for messages on earlier lines, and
  // only for an event that it can observe: an arrival at itself, or the completion of its own message.
  Recording::Condition parse_condition(std::span<const std::string_view> tokens, std::uint32_t rank) const {
    const std::string_view event = tokens[0];
    const Recording::Condition condition{.connection = parse_connection_index(tokens[1]),
                                         .message_count = parse_uint32(tokens[2], 1, UINT32_MAX),
                                         .is_completion = equals_ignoring_case(event, "completed")};
    const workloads::Flow& awaited = recording_.connections[condition.connection];
    const bool is_own_completion = condition.is_completion && awaited.source == rank;
    const bool is_own_arrival = equals_ignoring_case(event, "arrived") && awaited.destination == rank;
    const bool is_earlier = condition.message_count <= messages_posted_[condition.connection];
    if (is_earlier && (is_own_completion || is_own_arrival)) return condition;
    throw ValueError(fmt::format(
        "rank {} cannot see `{} {} {}`. A rank can wait only for messages on earlier lines: for the "
        "arrival of those that it receives, or the completion of those that it sends",
        rank, event, condition.connection, condition.message_count));
  }

  std::uint32_t parse_connection_index(std::string_view text) const {
    return parse_uint32(text, 0, recording_.connections.size() - 1);
  }

  LineReader lines_;
  Recording recording_;
  // For each connection, the number of its messages read so far.
  std::vector<std::uint32_t> messages_posted_;
};

}  // namespace

std::string format_recording(const Recording& recording) {
  std::string text = fmt::format("{} {}\n", kRecordingMagic, kRecordingVersion);
  text += fmt::format("ranks {}\n", recording.rank_count);

  text += fmt::format("connections {}\n", recording.connections.size());
  text += "# src dst class src_port\n";
  for (const workloads::Flow& flow : recording.connections)
    text += fmt::format("{} {} {} {}\n", flow.source, flow.destination, flow.priority, flow.source_port);

  text += fmt::format("messages {}\n", recording.messages.size());
  text += "# operation connection bytes gap_ns [arrived|completed connection messages]...\n";
  for (const Recording::Message& message : recording.messages) {
    text += fmt::format("{} {} {} {}", kOperationNames.at(static_cast<std::size_t>(message.operation)),
                        message.connection, message.bytes, message.gap_ns);
    for (const Recording::Condition& condition : message.conditions) {
      text += fmt::format(" {} {} {}", condition.is_completion ? "completed" : "arrived",
                          condition.connection, condition.message_count);
    }
    text += '\n';
  }
  return text;
}

Recording parse_recording(const std::string& text, const std::string& file_name) {
  return RecordingParser(text, file_name).parse();
}

}  // namespace verbatim::study
