#include "workloads/recording.hpp"

#include <algorithm>

namespace verbatim::workloads {

void add_replay(Builder& builder, const Recording& recording, std::span<const std::uint32_t> ranks) {
  using Operation = Recording::Operation;
  struct Connection {
    Builder::FlowId flow;
    Stream stream;
    std::vector<bool> awaited{};            // by message
    std::vector<std::uint32_t> signals{0};  // among its first so many messages
  };
  std::vector<Connection> connections;
  for (Flow flow : recording.connections) {
    flow.source = ranks[flow.source];
    flow.destination = ranks[flow.destination];
    connections.push_back({builder.connect(flow), builder.main_stream(flow.source)});
  }
  for (const Recording::Message& message : recording.messages) {
    connections[message.connection].awaited.push_back(false);
    for (const Recording::Condition& condition : message.conditions) {
      if (!condition.completed) connections[condition.connection].awaited[condition.messages - 1] = true;
    }
  }
  for (const Recording::Message& message : recording.messages) {
    Connection& own = connections[message.connection];
    for (const auto& [number, messages, completed] : message.conditions) {
      const Connection& other = connections[number];
      completed ? builder.flush(own.stream, other.flow, messages)
                : builder.wait(own.stream, other.flow, other.signals[messages]);
    }
    builder.compute(own.stream, message.gap_ns);
    // A read leaves nothing at its target to wait for.
    const bool signals = own.awaited[own.signals.size() - 1] && message.operation != Operation::kRead;
    own.signals.push_back(own.signals.back() + (signals ? 1 : 0));
    if (message.operation == Operation::kRead) {
      builder.get(own.stream, own.flow, message.bytes);
    } else if (message.operation == Operation::kAtomic) {
      signals ? builder.signal(own.stream, own.flow) : builder.atomic(own.stream, own.flow);
    } else {
      signals ? builder.put_watched(own.stream, own.flow, message.bytes)
              : builder.put(own.stream, own.flow, {0, 0, message.bytes}, false);
    }
  }
  // A rank's part lasts until all that it sent has completed.
  for (const Connection& connection : connections) builder.flush(connection.stream, connection.flow);
}

}  // namespace verbatim::workloads
