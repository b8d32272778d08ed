// A recording holds the messages that a user's program sent in an earlier run, and what each message had to
// wait for. The flag --record writes one, and `pattern: replay` plays it back on any fabric.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "workloads/builder.hpp"

namespace verbatim::workloads {

struct Recording {
  enum class Operation : std::uint8_t { kWrite, kSend, kRead, kAtomic };
  // Something that the sender had seen before it posted a message.
  struct Condition {
    std::uint32_t connection;
    std::uint32_t message_count;  // the condition is about this many messages, from the connection's first on
    // True if they had completed at their source; false if they had arrived at their destination.
    bool is_completion;
  };
  struct Message {
    std::uint32_t connection;
    Operation operation;
    std::uint32_t bytes;
    // The time since the rank's previous message, or since the last condition came true if that was later.
    std::uint64_t gap_ns;
    std::vector<Condition> conditions{};
  };

  std::uint32_t rank_count = 0;
  std::vector<Flow> connections;  // only the ranks, priority and source port of each Flow are set
  std::vector<Message> messages;  // in order of time, so a condition refers only to earlier messages
};

// Rank r of the recording is played by ranks[r]. Only `model` ranks, which send sizes without data, can run a
// replay.
void add_replay(Builder& builder, const Recording& recording, std::span<const std::uint32_t> ranks);

}  // namespace verbatim::workloads
