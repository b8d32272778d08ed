// The way of WQEs into a send queue: reserve, fill, take the turn, ring. Not public.
#pragma once

#include <cstdint>
#include <type_traits>

#include "device/deadline.hpp"
#include "device/detail/steps.hpp"

namespace gdaki::detail {

template <Sharing Users>
using Queue = step::Queue<Platform<Users>>;

template <Sharing Users>
GDAKI_INLINE Queue<Users> open(QueuePair& qp) {
  return {{}, qp};
}

// For a thread that holds the slots before `end`. It watches only the CQE that frees them, which stays,
// because the next one in its place is this thread's.
template <Sharing Users>
GDAKI_INLINE Status await_room(const Queue<Users>& queue, Ticket end) {
  const std::uint32_t needed = static_cast<std::uint32_t>(end) - queue.mask - 1;  // the low half will do
  Status status = complete(
      Forever{}, [&] { return queue.is_known_free(needed) ? Status::kOk : queue.pending_unless_dead(); });
  if (status == Status::kOk) status = complete(Forever{}, [&] { return queue.read_cqe(needed - 1); });
  if (status == Status::kOk) queue.note_completed(end - queue.depth());
  return status;
}

// Threads that may give up take slots only when they are free. The others queue up.
template <Sharing Users, class Limit>
GDAKI_INLINE Status reserve(const Queue<Users>& queue, std::uint32_t count, Ticket& first, Limit limit) {
  if constexpr (!std::is_same_v<Limit, Forever>) {
    return complete(limit, [&] { return queue.try_reserve(count, first); });
  } else {
    if constexpr (Queue<Users>::kShared) {
      first = queue.queue_up(count);
    } else {
      first = queue.reserved();
      queue.claim(first, first + count);
    }
    return queue.is_known_free(first + count) ? Status::kOk : await_room(queue, first + count);
  }
}

// Whoever is ahead has room too, so this lasts only if a thread sits on its slots. Ours cannot be given back.
template <Sharing Users, class Limit>
GDAKI_INLINE Status await_turn(const Queue<Users>& queue, Ticket ticket, Limit limit) {
  const Status status = complete(
      with_grace(limit), [&] { return queue.take_turn(ticket) ? Status::kOk : queue.pending_unless_dead(); });
  if (std::is_same_v<Limit, Forever> || status != Status::kTimedOut) return status;
  queue.fail(Status::kAbandoned);
  return Status::kAbandoned;
}

template <Sharing Users, class Limit>
GDAKI_INLINE Status submit(const Queue<Users>& queue, Ticket first, std::uint32_t count, Limit limit) {
  if (!queue.take_turn(first)) {
    queue.announce(first);
    if (const Status status = await_turn(queue, first, limit); status != Status::kOk) return status;
  }
  queue.submit(first, count);
  return Status::kOk;
}

// Runs `action` in the first thread of a scope, once all have come, and gives all of them its status.
template <Scope Callers, class Action>
GDAKI_INLINE Status as_one(Action action) {
  using Team = Threads<Callers>;
  Team::meet();
  return static_cast<Status>(
      Team::broadcast(static_cast<std::uint64_t>(Team::rank() == 0 ? action() : Status::kOk)));
}

// Each thread of the scope fills `count` slots. One of them reserves and rings for as many as the ring holds.
template <Scope Callers, Sharing Users, class Limit, class Fill>
GDAKI_INLINE Status post(const Queue<Users>& queue, std::uint32_t count, Limit limit, Fill fill) {
  Ticket first = 0;
  if constexpr (Callers == Scope::kThread) {
    if (const Status room = reserve(queue, count, first, limit); room != Status::kOk)
      return queue.diagnose(room);
    fill(first);
    return submit(queue, first, count, limit);
  } else {
    using Team = Threads<Callers>;
    constexpr std::uint64_t kFailed = std::uint64_t{1} << 63;
    const std::uint32_t most = (queue.mask + 1) / count;
    Status status = Status::kOk;
    GDAKI_ROLLED
    for (std::uint32_t done = 0; done < Team::size() && status == Status::kOk; done += most) {
      const std::uint32_t threads = Team::size() - done < most ? Team::size() - done : most;
      if (Team::rank() == 0) status = queue.diagnose(reserve(queue, threads * count, first, limit));
      first = Team::broadcast(status == Status::kOk ? first : kFailed | static_cast<std::uint64_t>(status));
      if (first >= kFailed) return static_cast<Status>(first - kFailed);
      if (Team::rank() - done < threads) fill(first + (Team::rank() - done) * count);
      status = as_one<Callers>([&] { return submit(queue, first, threads * count, limit); });
    }
    return status;
  }
}

// The same for a transfer of any size. `fill(ticket, offset, bytes, last)` fills a slot for each GiB, and
// with the last one `extra` more. The threads of a scope post their leading GiBs each for itself.
template <Scope Callers, Sharing Users, class Limit, class Fill>
GDAKI_INLINE Status post_transfer(const Queue<Users>& queue, std::uint64_t bytes, std::uint32_t extra,
                                  Limit limit, Fill fill) {
  constexpr bool kAlone = Callers == Scope::kThread;
  constexpr Sharing kAmong = !kAlone && Users == Sharing::kExclusive ? Sharing::kBlock : Users;
  std::uint64_t offset = 0;
  Status status = Status::kOk;
  GDAKI_ROLLED
  for (; bytes > kLargestMessage && status == Status::kOk;
       bytes -= kLargestMessage, offset += kLargestMessage) {
    status = post<Scope::kThread>(open<kAmong>(queue.qp()), 1, limit,
                                  [&](Ticket ticket) { fill(ticket, offset, kLargestMessage, false); });
  }
  if (Threads<Callers>::any(status != Status::kOk)) {
    const Status death = open<kAmong>(queue.qp()).pending_unless_dead();
    return death != Status::kPending ? death : Status::kTimedOut;
  }
  return post<Callers>(queue, 1 + extra, limit,
                       [&](Ticket ticket) { fill(ticket, offset, static_cast<std::uint32_t>(bytes), true); });
}

}  // namespace gdaki::detail
