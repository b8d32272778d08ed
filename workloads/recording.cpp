// Turns a Recording into steps: each message becomes the waits for its conditions, a pause, and a post.
#include "workloads/recording.hpp"

namespace verbatim::workloads {
namespace {

struct ReplayedConnection {
  Builder::FlowId flow;
  Stream stream;
  std::vector<bool> is_awaited{};  // for each message: whether some other message waits for its arrival
  // Entry n is the number of signals among the first n messages. It grows as the messages are replayed.
  std::vector<std::uint32_t> signals_in_first{0};
};

// If another message waits for this one to arrive, this one is replayed in a form that increments its
// receiver's signal counter, because that counter is what a plan can wait for.
void replay_message(Builder& builder, ReplayedConnection& connection, const Recording::Message& message) {
  using Operation = Recording::Operation;
  const std::size_t index = connection.signals_in_first.size() - 1;
  // A read changes nothing at its target, so the target cannot wait for it.
  const bool is_signal = connection.is_awaited[index] && message.operation != Operation::kRead;
  connection.signals_in_first.push_back(connection.signals_in_first.back() + (is_signal ? 1 : 0));

  const Stream stream = connection.stream;
  if (message.operation == Operation::kRead) {
    builder.get(stream, connection.flow, message.bytes);
  } else if (message.operation == Operation::kAtomic && is_signal) {
    builder.signal(stream, connection.flow);
  } else if (message.operation == Operation::kAtomic) {
    builder.atomic(stream, connection.flow);
  } else if (is_signal) {
    builder.put_watched(stream, connection.flow, message.bytes);
  } else {
    builder.put(stream, connection.flow, {.from = 0, .to = 0, .bytes = message.bytes}, Signal::kNone);
  }
}

}  // namespace

void add_replay(Builder& builder, const Recording& recording, std::span<const std::uint32_t> ranks) {
  std::vector<ReplayedConnection> connections;
  for (Flow flow : recording.connections) {
    flow.source = ranks[flow.source];
    flow.destination = ranks[flow.destination];
    connections.push_back({.flow = builder.connect(flow), .stream = builder.main_stream(flow.source)});
  }
  for (const Recording::Message& message : recording.messages) {
    connections[message.connection].is_awaited.push_back(false);
    for (const Recording::Condition& condition : message.conditions) {
      if (!condition.is_completion)
        connections[condition.connection].is_awaited[condition.message_count - 1] = true;
    }
  }
  for (const Recording::Message& message : recording.messages) {
    ReplayedConnection& connection = connections[message.connection];
    for (const Recording::Condition& condition : message.conditions) {
      const ReplayedConnection& awaited = connections[condition.connection];
      if (condition.is_completion) {
        builder.flush(connection.stream, awaited.flow, condition.message_count);
      } else {
        builder.wait_for_signals(connection.stream, awaited.flow,
                                 awaited.signals_in_first[condition.message_count]);
      }
    }
    builder.compute(connection.stream, message.gap_ns);
    replay_message(builder, connection, message);
  }
  // A rank's part of the workload lasts until everything that it sent has completed.
  for (const ReplayedConnection& connection : connections) builder.flush(connection.stream, connection.flow);
}

}  // namespace verbatim::workloads
