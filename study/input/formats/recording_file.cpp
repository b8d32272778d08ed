#include "study/input/formats/recording_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "device/queue_pair.hpp"
#include "study/input/document/document.hpp"
#include "study/input/scenario/limits.hpp"
#include "study/input/text/lines.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

using workloads::Recording;

constexpr std::string_view kMagic = "verbatim-traffic";
constexpr std::uint64_t kRecordingVersion = 1;
constexpr std::uint64_t kLongestGapNs = std::uint64_t{86400} * 1'000'000'000;
constexpr std::array<std::string_view, 4> kOperations{"write", "send", "read", "atomic"};

std::uint32_t number(std::string_view text, std::uint64_t least, std::uint64_t most) {
  return static_cast<std::uint32_t>(parse_integer(text, least, most));
}

// `posted` counts each connection's messages so far.
Recording::Message read_message(const Fields& fields, const Recording& recording,
                                const std::vector<std::uint32_t>& posted) {
  const std::string word = lower_case(fields[0]);
  const auto* const operation = std::ranges::find(kOperations, word);
  if (operation == kOperations.end())
    throw ValueError(fmt::format("unknown operation '{}'. {}", word, suggest(word, kOperations)));
  if (fields.size() < 4 || fields.size() % 3 != 1)
    throw ValueError(
        "expected `OPERATION CONNECTION BYTES GAP_NS`, and then any of `arrived|completed CONNECTION "
        "MESSAGES`");
  Recording::Message message{number(fields[1], 0, posted.size() - 1),
                             static_cast<Recording::Operation>(operation - kOperations.begin()),
                             number(fields[2], 0, gdaki::kLargestMessage),
                             parse_integer(fields[3], 0, kLongestGapNs)};
  const std::uint32_t rank = recording.connections[message.connection].source;
  for (std::size_t at = 4; at < fields.size(); at += 3) {
    const bool completed = same_word(fields[at], "completed");
    const std::uint32_t connection = number(fields[at + 1], 0, posted.size() - 1);
    const std::uint32_t messages = number(fields[at + 2], 1, UINT32_MAX);
    const workloads::Flow& other = recording.connections[connection];
    if ((!completed && !same_word(fields[at], "arrived")) ||
        (completed ? other.source : other.destination) != rank || messages > posted[connection]) {
      throw ValueError(
          fmt::format("rank {} cannot see `{} {} {}`. It may wait for earlier lines that arrive at it, or "
                      "that it completes",
                      rank, fields[at], connection, messages));
    }
    message.conditions.push_back({connection, messages, completed});
  }
  return message;
}

}  // namespace

std::string to_text(const Recording& recording) {
  std::string text = fmt::format("{} {}\nranks {}\nconnections {}\n# src dst class src_port\n", kMagic,
                                 kRecordingVersion, recording.ranks, recording.connections.size());
  for (const workloads::Flow& flow : recording.connections)
    text += fmt::format("{} {} {} {}\n", flow.source, flow.destination, flow.priority, flow.source_port);
  text += fmt::format(
      "messages {}\n# operation connection bytes gap_ns [arrived|completed connection messages]...\n",
      recording.messages.size());
  for (const Recording::Message& message : recording.messages) {
    text += fmt::format("{} {} {} {}", kOperations.at(static_cast<std::size_t>(message.operation)),
                        message.connection, message.bytes, message.gap_ns);
    for (const auto& [connection, messages, completed] : message.conditions)
      text += fmt::format(" {} {} {}", completed ? "completed" : "arrived", connection, messages);
    text += '\n';
  }
  return text;
}

Recording parse_recording(const std::string& text, const std::string& file) {
  Lines lines(text, file);
  Recording recording;
  const auto count = [&](std::string_view name, std::uint64_t most) {
    const Fields& fields = lines.next();
    if (fields.size() != 2 || !same_word(fields[0], name))
      throw ValueError(fmt::format("expected `{} N`. Name a file that --record wrote", name));
    if (fields[1] == "0") throw ValueError("the recording is empty. Record a program that sends something");
    return number(fields[1], 1, most);
  };
  try {
    if (count(kMagic, UINT32_MAX) != kRecordingVersion)
      throw ValueError(
          fmt::format("this Verbatim reads recordings of version {}. Use a newer one", kRecordingVersion));
    recording.ranks = count("ranks", kMostHosts);
    for (std::uint32_t left = count("connections", kMostFlows); left > 0; --left) {
      const Fields& fields = lines.next(4, "src dst class src_port");
      recording.connections.push_back(
          {.source = number(fields[0], 0, recording.ranks - 1),
           .destination = number(fields[1], 0, recording.ranks - 1),
           .priority = static_cast<std::uint8_t>(number(fields[2], 0, 7)),
           .source_port = static_cast<std::uint16_t>(number(fields[3], 0, UINT16_MAX))});
    }
    std::vector<std::uint32_t> posted(recording.connections.size());
    for (std::uint32_t left = count("messages", kMostMessages); left > 0; --left) {
      const Fields& fields = lines.next();
      if (fields.empty())
        throw ValueError(
            fmt::format("the file ends {} message(s) too soon. Copy it again, or lower `messages`", left));
      ++posted[recording.messages.emplace_back(read_message(fields, recording, posted)).connection];
    }
    if (!lines.next().empty()) throw ValueError("`messages` counts fewer than follow it. Correct the count");
  } catch (const ValueError& error) {
    lines.fail(error.what());
  }
  return recording;
}

}  // namespace verbatim::study
