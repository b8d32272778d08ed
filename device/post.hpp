// The way of WQEs into a send queue: reserve, fill, take the turn, ring. Not public.
#pragma once

#include <cstdint>
#include <type_traits>

#include "device/deadline.hpp"
#include "device/steps.hpp"

namespace gdaki::detail {

// Threads that wait for ever queue up first, and then each watches only the CQE that frees its own slots.
// That CQE stays, because the next one in its place is this thread's.
template <Sharing Users, class Limit>
GDAKI_INLINE Status reserve(QueuePair& qp, std::uint32_t count, Ticket& first, Limit limit) {
  Platform<Users> platform;
  if constexpr (Platform<Users>::kShared && std::is_same_v<Limit, Forever>) {
    const Ticket depth = qp.send.mask + 1;
    first = platform.fetch_add(&qp.send.reserved, count);
    if (first + count <= depth) return Status::kOk;
    const Ticket needed = first + count - depth;
    Status status = complete(limit, [&] {
      return needed <= platform.load(&qp.send.completed) + depth ? Status::kOk
                                                                 : step::pending_unless_dead(platform, qp);
    });
    if (status == Status::kOk)
      status = complete(limit, [&] { return step::read_cqe(platform, qp, qp.send, needed - 1); });
    if (status == Status::kOk) platform.raise(&qp.send.completed, needed);
    return status;
  } else {
    return complete(limit, [&] { return step::try_reserve(platform, qp, count, first); });
  }
}

// Whoever is ahead has room too, so this lasts only if a thread sits on its slots. Ours cannot be given back.
template <Sharing Users, class Limit>
GDAKI_INLINE Status await_turn(QueuePair& qp, WorkQueue& queue, Ticket ticket, bool will_ring, Limit limit) {
  if constexpr (Users == Sharing::kExclusive) return Status::kOk;
  Platform<Users> platform;
  const Status status =
      complete(with_grace(limit), [&] { return step::take_turn(platform, qp, queue, ticket, will_ring); });
  if (std::is_same_v<Limit, Forever> || status != Status::kTimedOut) return status;
  platform.store(&qp.error, static_cast<std::uint64_t>(Status::kAbandoned));
  return Status::kAbandoned;
}

template <Sharing Users, class Limit>
GDAKI_INLINE Status submit(QueuePair& qp, Ticket first, std::uint32_t count, Limit limit) {
  Platform<Users> platform;
  const Status status = await_turn<Users>(qp, qp.send, first, true, limit);
  if (status == Status::kOk) step::submit(platform, qp, first, count);
  return status;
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
GDAKI_INLINE Status post(QueuePair& qp, std::uint32_t count, Limit limit, Fill fill) {
  Ticket first = 0;
  if constexpr (Callers == Scope::kThread) {
    if (const Status room = reserve<Users>(qp, count, first, limit); room != Status::kOk) return room;
    fill(first);
    return submit<Users>(qp, first, count, limit);
  } else {
    using Team = Threads<Callers>;
    constexpr std::uint64_t kFailed = std::uint64_t{1} << 63;
    const std::uint32_t most = (qp.send.mask + 1) / count;
    Status status = Status::kOk;
    GDAKI_ROLLED
    for (std::uint32_t done = 0; done < Team::size() && status == Status::kOk; done += most) {
      const std::uint32_t threads = Team::size() - done < most ? Team::size() - done : most;
      if (Team::rank() == 0) status = reserve<Users>(qp, threads * count, first, limit);
      first = Team::broadcast(status == Status::kOk ? first : kFailed | static_cast<std::uint64_t>(status));
      if (first >= kFailed) return static_cast<Status>(first - kFailed);
      if (Team::rank() - done < threads) fill(first + (Team::rank() - done) * count);
      status = as_one<Callers>([&] { return submit<Users>(qp, first, threads * count, limit); });
    }
    return status;
  }
}

// The same for a transfer of any size. `fill(ticket, offset, bytes, last)` fills a slot for each GiB, and
// with the last one `extra` more. The threads of a scope post their leading GiBs each for itself.
template <Scope Callers, Sharing Users, class Limit, class Fill>
GDAKI_INLINE Status post_transfer(QueuePair& qp, std::uint64_t bytes, std::uint32_t extra, Limit limit,
                                  Fill fill) {
  constexpr bool kAlone = Callers == Scope::kThread;
  constexpr Sharing kAmong = !kAlone && Users == Sharing::kExclusive ? Sharing::kBlock : Users;
  std::uint64_t offset = 0;
  Status status = Status::kOk;
  GDAKI_ROLLED
  for (; bytes > kLargestMessage && status == Status::kOk;
       bytes -= kLargestMessage, offset += kLargestMessage) {
    status = post<Scope::kThread, kAmong>(
        qp, 1, limit, [&](Ticket ticket) { fill(ticket, offset, kLargestMessage, false); });
  }
  if (Threads<Callers>::any(status != Status::kOk)) {
    const Status death = step::pending_unless_dead(Platform<kAmong>(), qp);
    return death != Status::kPending ? death : Status::kTimedOut;
  }
  return post<Callers, Users>(qp, 1 + extra, limit, [&](Ticket ticket) {
    fill(ticket, offset, static_cast<std::uint32_t>(bytes), true);
  });
}

}  // namespace gdaki::detail
