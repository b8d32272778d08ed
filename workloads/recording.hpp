// The traffic of a real program, with what each message had to wait for.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "workloads/builder.hpp"

namespace verbatim::workloads {

struct Recording {
  enum class Operation : std::uint8_t { kWrite, kSend, kRead, kAtomic };
  // The first so many messages of a connection had arrived at their destination, or completed at their
  // source.
  struct Condition {
    std::uint32_t connection;
    std::uint32_t messages;
    bool completed;
  };
  struct Message {
    std::uint32_t connection;
    Operation operation;
    std::uint32_t bytes;
    std::uint64_t gap_ns;  // since the later of its rank's previous message and its last condition
    std::vector<Condition> conditions{};
  };

  std::uint32_t ranks = 0;
  std::vector<Flow> connections;  // their ends, priorities and source ports
  std::vector<Message> messages;  // in order of time, so conditions name earlier ones
};

// The recording's rank r plays on ranks[r]. Only model ranks can run it.
void add_replay(Builder& builder, const Recording& recording, std::span<const std::uint32_t> ranks);

}  // namespace verbatim::workloads
