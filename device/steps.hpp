// The datapath as non-blocking steps over a platform. Each returns Status::kPending where it would have to
// wait.
#pragma once

#include <cstdint>

#include "device/queue_pair.hpp"
#include "device/wqe.hpp"

namespace gdaki::step {

inline constexpr std::uint64_t kLargestMessage = 1U << 30;

template <class Platform>
GDAKI_INLINE Status pending_unless_dead(Platform& platform, const QueuePair& qp) {
  const std::uint64_t error = platform.load(&qp.error);
  return error != 0 ? static_cast<Status>(error) : Status::kPending;
}

// The WQEs behind a failed one are only flushed, so the cause is in the first error CQE.
template <class Platform>
GDAKI_INLINE Status record_error(Platform& platform, QueuePair& qp, Ticket first) {
  while (platform.poll(&qp.cqes[first & (qp.depth - 1)].counter_and_owner) >> 28 == kCqeRequester) ++first;
  const std::uint32_t syndrome = platform.poll(&qp.cqes[first & (qp.depth - 1)].syndrome) >> 24;
  platform.store(&qp.error, syndrome);
  return static_cast<Status>(syndrome);
}

// Whether all WQEs before `end` have completed.
template <class Platform>
GDAKI_INLINE Status test(Platform& platform, QueuePair& qp, Ticket end) {
  const Ticket completed = platform.load(&qp.completed);
  if (end <= completed) return Status::kOk;
  // One owner bit tells only neighbouring laps apart. A thread further ahead waits for others to poll.
  if (end - completed <= qp.depth) {
    const Ticket last = end - 1;
    const std::uint32_t word = platform.poll(&qp.cqes[last & (qp.depth - 1)].counter_and_owner);
    if (((word >> 24 & 1) != 0) == ((last & qp.depth) != 0)) {
      if (word >> 28 != kCqeRequester) return record_error(platform, qp, completed);
      platform.raise(&qp.completed, end);
      return Status::kOk;
    }
  }
  return pending_unless_dead(platform, qp);
}

// The progress of some WQEs on their way into a queue that other threads share.
struct Post {
  enum class Stage : std::uint32_t { kReserve, kAwaitRoom, kAwaitTurn };
  Ticket ticket = 0;
  Stage stage = Stage::kReserve;
};

// Threads fill their slots side by side, then ring in the order of their tickets. Whoever has the turn is
// alone at the record and the doorbell, so no lock is needed.
template <class Platform, class Fill>
GDAKI_INLINE Status post(Platform& platform, QueuePair& qp, Post& post, std::uint32_t count, Fill fill) {
  if (post.stage == Post::Stage::kReserve)
    post = {platform.fetch_add(&qp.reserved, count), Post::Stage::kAwaitRoom};
  const Ticket end = post.ticket + count;
  if (post.stage == Post::Stage::kAwaitRoom) {
    const Status room = end <= qp.depth ? Status::kOk : test(platform, qp, end - qp.depth);
    if (room != Status::kOk) return room;
    fill(post.ticket);
    // Publishes the WQEs, and the payload that this thread wrote, before any record covers them.
    platform.fence();
    post.stage = Post::Stage::kAwaitTurn;
  }
  if (platform.load(&qp.ready) != post.ticket) return pending_unless_dead(platform, qp);
  platform.write_record(qp.send_record, Platform::big_endian(static_cast<std::uint32_t>(end & 0xffff)));
  // The NIC reads the record when the doorbell rings.
  platform.fence();
  platform.ring(qp.doorbell, wqe::control<Platform>(qp, end, 0, 0));
  platform.store(&qp.ready, end);
  post.stage = Post::Stage::kReserve;
  return Status::kOk;
}

struct Put {
  RemoteAddress to;
  LocalAddress from;
  std::uint64_t bytes;
  RemoteAddress signal;
  std::uint64_t add;
  bool signals;
  Post post;
};

// One write per GiB, then the signal. RC executes them in order, so the signal lands after the data.
template <class Platform>
GDAKI_INLINE Status put(Platform& platform, QueuePair& qp, Put& put) {
  while (true) {
    const bool last = put.bytes <= kLargestMessage;
    const auto bytes = static_cast<std::uint32_t>(last ? put.bytes : kLargestMessage);
    const bool signals = last && put.signals;
    const Status status = post(platform, qp, put.post, signals ? 2 : 1, [&](Ticket ticket) {
      wqe::write<Platform>(qp, ticket, put.to, put.from, bytes);
      if (signals) wqe::fetch_add<Platform>(qp, ticket + 1, put.signal, put.add, qp.scratch);
    });
    if (status != Status::kOk || last) return status;
    put.to = put.to + bytes;
    put.from = put.from + bytes;
    put.bytes -= bytes;
  }
}

}  // namespace gdaki::step
