// Every operation of the datapath, as some workers make it, and what must then be in memory. Kernels and host
// threads both run this. Each rank works on its partner, which may be itself.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

#include "core/gdaki.hpp"
#include "device/gdaki.hpp"
#include "tests/programs/cases.hpp"

namespace verbatim::test {

using gdaki::Scope;
using gdaki::Sharing;
using gdaki::Status;

enum class Operation : std::uint8_t {
  kPut,
  kPutInline,
  kPutSignal,
  kSignal,
  kGet,
  kFetchAdd4,
  kFetchAdd8,
  kCompareSwap4,
  kCompareSwap8,
  kCount,
  kSend,
  kPutJointly,
  kGetJointly,
  kLowLevel,
};
inline constexpr std::array kOperationNames{
    "put",           "put_inline",    "put_signal", "signal", "get",         "fetch_add4",  "fetch_add8",
    "compare_swap4", "compare_swap8", "count",      "send",   "put_jointly", "get_jointly", "low_level"};

struct Item {
  std::uint64_t first;
  std::uint64_t second;
  std::uint64_t third;

  GDAKI_INLINE static Item of(std::uint64_t rank, std::uint64_t index) {
    return {index, 0x0102'0304'0506'0708 + index, rank << 56 | 0xabcd};
  }
  GDAKI_INLINE bool operator==(const Item& other) const {
    return first == other.first && second == other.second && third == other.third;
  }
};

inline constexpr std::uint32_t kItems = 240;
// Sums start just below a carry out of 32 bits.
inline constexpr std::uint64_t kStart = 0xffff'ff00;
inline constexpr std::uint64_t kStep = 3;

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels use it
struct Board {
  std::uint64_t signal;
  std::uint64_t sum;
  Item source[kItems];
  Item target[kItems];
  std::uint64_t word[kItems];
  std::uint64_t result[kItems];
  Status status[kItems];  // by worker
};
// NOLINTEND(modernize-avoid-c-arrays)

struct Job {
  gdaki::GroupHandle group;
  gdaki::WindowHandle window;
  std::uint32_t partner;
  Operation operation;
};

// One thread. Items are dealt out in turn, so those of a scope's threads lie side by side.
template <Scope Callers, Sharing Users, class Limit>
class Worker {
 public:
  GDAKI_INLINE Worker(const Job& job, Limit limit)
      : job_(job),
        qp_(job.group.queue(job.partner)),
        here_(job.window.local()),
        there_(job.window.remote(job.partner)),
        board_(*gdaki::pointer<Board>(here_)),
        limit_(limit) {}

  GDAKI_INLINE void run(std::uint32_t worker, std::uint32_t workers) {
    Status status = Status::kOk;
    for (std::uint32_t index = worker; index < kItems && status == Status::kOk; index += workers)
      status = step(index);
    if (status == Status::kOk) status = gdaki::flush<Callers, Users>(qp_, limit_);
    if (status == Status::kOk &&
        (job_.operation == Operation::kPutSignal || job_.operation == Operation::kSignal)) {
      status = gdaki::wait<kAlone>(qp_, &board_.signal, kStep * kItems, limit_);
      for (std::uint32_t index = worker; index < kItems && status == Status::kOk; index += workers)
        status = arrived(index);
    }
    board_.status[worker] = status;
  }

 private:
  // For the calls that each thread makes for itself.
  static constexpr Sharing kAlone =
      Callers != Scope::kThread && Users == Sharing::kExclusive ? Sharing::kBlock : Users;
  static constexpr auto kWrongData = static_cast<Status>(0xbad);

  GDAKI_INLINE static std::uint64_t source(std::uint32_t index) {
    return offsetof(Board, source) + index * sizeof(Item);
  }
  GDAKI_INLINE static std::uint64_t target(std::uint32_t index) {
    return offsetof(Board, target) + index * sizeof(Item);
  }
  GDAKI_INLINE static std::uint64_t word(std::uint32_t index) {
    return offsetof(Board, word) + index * sizeof(std::uint64_t);
  }
  GDAKI_INLINE gdaki::LocalAddress result(std::uint32_t index) const {
    return here_ + offsetof(Board, result) + index * sizeof(std::uint64_t);
  }
  GDAKI_INLINE Status arrived(std::uint32_t index) const {
    return board_.target[index] == Item::of(job_.partner, index) ? Status::kOk : kWrongData;
  }

  template <class Next>
  GDAKI_INLINE static Status then(Status status, Next next) {
    return status == Status::kOk ? next() : status;
  }
  template <class Next>
  GDAKI_INLINE Status after_flush(Status status, Next next) {
    return then(then(status, [&] { return gdaki::flush<Callers, Users>(qp_, limit_); }), next);
  }
  GDAKI_INLINE Status put(std::uint32_t index) {
    return gdaki::put<Callers, Users>(qp_, there_ + target(index), here_ + source(index), sizeof(Item),
                                      limit_);
  }

  // Odd items expect the wrong value.
  template <class T>
  GDAKI_INLINE Status atomic(std::uint32_t index, bool adds) {
    const Status status =
        adds ? gdaki::fetch_add<Callers, Users>(qp_, there_ + offsetof(Board, sum), T{kStep}, result(index),
                                                limit_)
             : gdaki::compare_swap<Callers, Users>(
                   qp_, there_ + word(index), static_cast<T>(Item::of(0, index).second + index % 2),
                   static_cast<T>(~std::uint64_t{index}), result(index), limit_);
    return after_flush(status,
                       [&] { return board_.result[index] = gdaki::fetched<T>(result(index)), Status::kOk; });
  }

  // The source is spoilt as soon as the counter frees it.
  GDAKI_INLINE Status count(std::uint32_t index) {
    Status status =
        then(put(index), [&] { return gdaki::count<Callers, Users>(qp_, result(index), kStep, limit_); });
    status = then(status, [&] { return gdaki::wait<kAlone>(qp_, &board_.result[index], kStep, limit_); });
    board_.source[index] = {};
    return gdaki::detail::Threads<Callers>::any(status != Status::kOk) && status == Status::kOk
               ? gdaki::flush<Scope::kThread, kAlone>(qp_)
               : status;
  }

  // Odd messages are short, and any may land in any receive.
  GDAKI_INLINE Status exchange(std::uint32_t index) {
    const gdaki::Receive receive =
        gdaki::post_receive<kAlone>(qp_, here_ + target(index), sizeof(Item), limit_);
    const Status status =
        gdaki::send<Callers, Users>(qp_, here_ + source(index), sizeof(Item) - index % 2 * 8, limit_);
    const gdaki::Received received = gdaki::wait<kAlone>(qp_, receive, limit_);
    board_.result[index] = received.bytes;
    return then(status, [&] { return received.status; });
  }

  GDAKI_INLINE Status jointly(std::uint32_t index, bool puts) {
    using Team = gdaki::detail::Threads<Callers>;
    const std::uint32_t first = index - Team::rank();
    const std::uint64_t bytes = Team::size() * sizeof(Item);
    if (puts)
      return gdaki::put_jointly<Callers, Users>(qp_, there_ + target(first), here_ + source(first), bytes,
                                                limit_);
    return after_flush(
        gdaki::get_jointly<Callers, Users>(qp_, here_ + target(first), there_ + source(first), bytes, limit_),
        [&] { return arrived(index); });
  }

  // Every other item goes by the ordinary put, on the same queue.
  GDAKI_INLINE Status low_level(std::uint32_t index) {
    namespace low = gdaki::low;
    const low::Slots slots =
        index % 2 == 0 ? low::reserve<kAlone>(qp_, 2, limit_) : low::Slots{Status::kUnavailable, 0, 0};
    if (slots.status == Status::kUnavailable)
      return gdaki::put<Scope::kThread, kAlone>(qp_, there_ + target(index), here_ + source(index),
                                                sizeof(Item), limit_);
    if (slots.status != Status::kOk) return slots.status;
    low::fill_put(qp_, slots.first, there_ + target(index), here_ + source(index), 20);
    low::fill_put_inline(qp_, slots.first + 1, there_ + target(index) + 20,
                         static_cast<std::uint32_t>(board_.source[index].third >> 32));
    const Status status =
        then(low::mark_ready<kAlone>(qp_, slots, limit_), [&] { return low::ring<kAlone>(qp_); });
    return then(status, [&] { return low::wait<kAlone>(qp_, slots.end, limit_); });
  }

  GDAKI_INLINE Status step(std::uint32_t index) {
    const gdaki::RemoteAddress signal = there_ + offsetof(Board, signal);
    switch (job_.operation) {
      case Operation::kPut: return put(index);
      case Operation::kPutInline:
        return gdaki::put_inline<Callers, Users>(qp_, there_ + target(index),
                                                 Item::of(job_.group.rank, index), limit_);
      case Operation::kPutSignal:
        return gdaki::put_signal<Callers, Users>(qp_, there_ + target(index), here_ + source(index),
                                                 sizeof(Item), signal, kStep, limit_);
      case Operation::kSignal:
        return then(put(index), [&] { return gdaki::signal<Callers, Users>(qp_, signal, kStep, limit_); });
      case Operation::kGet:
        return after_flush(gdaki::get<Callers, Users>(qp_, here_ + target(index), there_ + source(index),
                                                      sizeof(Item), limit_),
                           [&] { return arrived(index); });
      case Operation::kFetchAdd4:
      case Operation::kCompareSwap4:
        return atomic<std::uint32_t>(index, job_.operation == Operation::kFetchAdd4);
      case Operation::kFetchAdd8:
      case Operation::kCompareSwap8:
        return atomic<std::uint64_t>(index, job_.operation == Operation::kFetchAdd8);
      case Operation::kCount: return count(index);
      case Operation::kSend: return exchange(index);
      case Operation::kPutJointly:
      case Operation::kGetJointly: return jointly(index, job_.operation == Operation::kPutJointly);
      case Operation::kLowLevel: return low_level(index);
    }
    return kWrongData;
  }

  const Job& job_;
  gdaki::QueuePair& qp_;
  gdaki::LocalAddress here_;
  gdaki::RemoteAddress there_;
  Board& board_;
  Limit limit_;
};

inline Board first_board(std::uint32_t rank) {
  Board board{};
  board.sum = kStart;
  for (std::uint32_t index = 0; index < kItems; ++index) {
    board.source[index] = Item::of(rank, index);
    board.word[index] = Item::of(0, index).second;
    board.status[index] = Status::kPending;
  }
  return board;
}

// Each sum came back once. One of 4 bytes wraps, and leaves the next 4 alone.
inline void verify_sums(Board board, std::uint64_t mask) {
  CHECK(board.sum == ((kStart + kStep * kItems) & mask));
  std::ranges::sort(board.result, {}, [&](std::uint64_t value) { return (value - kStart) & mask; });
  for (std::uint32_t index = 0; index < kItems; ++index)
    CHECK(board.result[index] == ((kStart + kStep * index) & mask));
}

inline void verify_swaps(const Board& board, std::uint64_t mask) {
  for (std::uint32_t index = 0; index < kItems; ++index) {
    const std::uint64_t before = Item::of(0, index).second;
    CHECK(board.result[index] == (before & mask));
    CHECK(board.word[index] == (index % 2 == 0 ? (before & ~mask) | (~std::uint64_t{index} & mask) : before));
  }
}

inline void verify_messages(const Board& board, std::uint32_t partner) {
  std::vector<bool> seen(kItems);
  for (std::uint32_t index = 0; index < kItems; ++index) {
    const std::uint64_t sent = board.target[index].first;
    CHECK(sent < kItems && !seen[sent] && board.result[index] == sizeof(Item) - sent % 2 * 8);
    seen[sent] = true;
    Item expected = Item::of(partner, sent);
    if (sent % 2 != 0) expected.third = 0;
    CHECK(board.target[index] == expected);
  }
}

inline void verify(const Board& board, const Job& job) {
  switch (job.operation) {
    case Operation::kFetchAdd4: return verify_sums(board, UINT32_MAX);
    case Operation::kFetchAdd8: return verify_sums(board, UINT64_MAX);
    case Operation::kCompareSwap4: return verify_swaps(board, UINT32_MAX);
    case Operation::kCompareSwap8: return verify_swaps(board, UINT64_MAX);
    case Operation::kSend: return verify_messages(board, job.partner);
    default:
      for (std::uint32_t index = 0; index < kItems; ++index)
        CHECK(board.target[index] == Item::of(job.partner, index));
  }
}

// A group with a board, on which `workers(job)` are set to work.
struct Table {
  Table(const gdaki::Bootstrap& ranks, gdaki::Location location, const gdaki::GroupOptions& options)
      : world(ranks), group(world, location, options), window(group, sizeof(Board)) {}

  std::uint32_t partner() const { return world.size() - 1 - world.rank(); }
  Job prepare(Operation operation) const {
    const Board board = first_board(world.rank());
    window.write(0, &board, sizeof board);
    return {group.handle(), window.handle(), partner(), operation};
  }
  Board read(std::uint32_t workers, Status expected) const {
    Board board{};
    window.read(0, &board, sizeof board);
    for (std::uint32_t worker = 0; worker < workers; ++worker) {
      if (board.status[worker] != expected)
        std::fprintf(stderr, "worker %u: %s\n", worker, name(board.status[worker]));
      CHECK(board.status[worker] == expected);
    }
    return board;
  }

  template <class Work>
  void play(Operation operation, std::uint32_t workers, Work work) const {
    const Job job = prepare(operation);
    world.barrier();
    work(job);
    world.barrier();
    verify(read(workers, Status::kOk), job);
  }

  gdaki::Bootstrap world;
  gdaki::Group group;
  gdaki::Window window;
};

}  // namespace verbatim::test
