// The datapath half of the matrix test, which runs every gdaki operation in every scope (the threads that
// make a call together) and every sharing mode (which other threads may use the queue meanwhile). A Worker is
// one thread, in a kernel or on the host, that performs one kind of operation on its share of some items.
// Each rank operates on the memory of its partner rank, which may be itself. matrix.hpp checks the results.
#pragma once

#include <array>
#include <cstddef>

#include "device/gdaki.hpp"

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
  kCount,  // gdaki::count(), and not the number of operations
  kSend,
  kPutJointly,
  kGetJointly,
  kLowLevel,
};
inline constexpr std::array kOperationNames{
    "put",           "put_inline",    "put_signal", "signal", "get",         "fetch_add4",  "fetch_add8",
    "compare_swap4", "compare_swap8", "count",      "send",   "put_jointly", "get_jointly", "low_level"};

// The data that one operation transfers. Its value identifies the rank and the index that it came from.
struct Item {
  std::uint64_t index;
  std::uint64_t pattern;
  std::uint64_t rank_tag;

  GDAKI_INLINE static Item make(std::uint64_t rank, std::uint64_t index) {
    return {index, 0x0102'0304'0506'0708 + index, rank << 56 | 0xabcd};
  }
  GDAKI_INLINE bool operator==(const Item& other) const {
    return index == other.index && pattern == other.pattern && rank_tag == other.rank_tag;
  }
};

inline constexpr std::uint32_t kItemCount = 240;
// The sum starts just below 2^32, so that the additions carry out of the low 32 bits.
inline constexpr std::uint64_t kInitialSum = 0xffff'ff00;
// What each signal, count and fetch-and-add adds.
inline constexpr std::uint64_t kIncrement = 3;

// The initial value of the word on which the compare-and-swap of an item operates.
GDAKI_INLINE std::uint64_t initial_swap_word(std::uint32_t index) { return Item::make(0, index).pattern; }

// The message of an odd item omits the item's last field.
GDAKI_INLINE std::uint64_t message_bytes(std::uint64_t index) {
  return sizeof(Item) - index % 2 * sizeof(Item::rank_tag);
}

// The contents of each rank's window, which is the memory that the other ranks can reach.
// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not available in kernels
struct MatrixMemory {
  std::uint64_t signal;
  std::uint64_t sum;  // The target of every fetch-and-add.
  Item source[kItemCount];
  Item target[kItemCount];
  std::uint64_t swap_word[kItemCount];
  std::uint64_t result[kItemCount];  // A fetched value, a counter or a message length.
  Status status[kItemCount];         // The index is the worker.
};
// NOLINTEND(modernize-avoid-c-arrays)

// What all workers of one rank are to do.
struct Job {
  gdaki::GroupHandle group;
  gdaki::WindowHandle window;
  std::uint32_t partner;
  Operation operation;
};

// Items are assigned to the workers round-robin, so adjacent threads have adjacent items.
template <Scope CallScope, Sharing Mode, class Timeout>
class Worker {
 public:
  GDAKI_INLINE Worker(const Job& job, Timeout timeout)
      : job_(job),
        qp_(job.group.queue(job.partner)),
        local_(job.window.local()),
        remote_(job.window.remote(job.partner)),
        memory_(*gdaki::pointer<MatrixMemory>(local_)),
        timeout_(timeout) {}

  // Processes this worker's items, and stores the first error, or kOk, in MatrixMemory::status.
  GDAKI_INLINE void run(std::uint32_t worker, std::uint32_t worker_count) {
    Status status = Status::kOk;
    for (std::uint32_t index = worker; index < kItemCount && status == Status::kOk; index += worker_count)
      status = process_item(index);
    if (status == Status::kOk) status = flush();
    const bool uses_signal = job_.operation == Operation::kPutSignal || job_.operation == Operation::kSignal;
    if (status == Status::kOk && uses_signal) {
      status = gdaki::wait<kPerThreadMode>(qp_, &memory_.signal, kIncrement * kItemCount, timeout_);
      for (std::uint32_t index = worker; index < kItemCount && status == Status::kOk; index += worker_count)
        status = check_arrived(index);
    }
    memory_.status[worker] = status;
  }

 private:
  using Threads = gdaki::detail::ThreadGroup<CallScope>;

  // The sharing mode for calls that each thread makes alone. The other threads of the warp or block make such
  // calls at the same time, so kExclusive would be untrue, and becomes kBlock.
  static constexpr Sharing kPerThreadMode =
      CallScope != Scope::kThread && Mode == Sharing::kExclusive ? Sharing::kBlock : Mode;
  // This test's own status, which gdaki never returns.
  static constexpr auto kWrongData = static_cast<Status>(0xbad);

  GDAKI_INLINE static std::uint64_t source_offset(std::uint32_t index) {
    return offsetof(MatrixMemory, source) + index * sizeof(Item);
  }
  GDAKI_INLINE static std::uint64_t target_offset(std::uint32_t index) {
    return offsetof(MatrixMemory, target) + index * sizeof(Item);
  }
  GDAKI_INLINE gdaki::LocalAddress result_address(std::uint32_t index) const {
    return local_ + offsetof(MatrixMemory, result) + index * sizeof(std::uint64_t);
  }
  GDAKI_INLINE Status check_arrived(std::uint32_t index) const {
    return memory_.target[index] == Item::make(job_.partner, index) ? Status::kOk : kWrongData;
  }

  GDAKI_INLINE Status flush() { return gdaki::flush<CallScope, Mode>(qp_, timeout_); }

  GDAKI_INLINE Status put(std::uint32_t index) {
    return gdaki::put<CallScope, Mode>(qp_, remote_ + target_offset(index), local_ + source_offset(index),
                                       sizeof(Item), timeout_);
  }

  GDAKI_INLINE Status get(std::uint32_t index) {
    Status status = gdaki::get<CallScope, Mode>(qp_, local_ + target_offset(index),
                                                remote_ + source_offset(index), sizeof(Item), timeout_);
    if (status == Status::kOk) status = flush();
    return status == Status::kOk ? check_arrived(index) : status;
  }

  template <class T>
  GDAKI_INLINE Status fetch_add(std::uint32_t index) {
    return gdaki::fetch_add<CallScope, Mode>(qp_, remote_ + offsetof(MatrixMemory, sum), T{kIncrement},
                                             result_address(index), timeout_);
  }

  // Odd items expect the wrong value, so their swap must not happen.
  template <class T>
  GDAKI_INLINE Status compare_swap(std::uint32_t index) {
    const gdaki::RemoteAddress word =
        remote_ + (offsetof(MatrixMemory, swap_word) + index * sizeof(std::uint64_t));
    const auto expected = static_cast<T>(initial_swap_word(index) + index % 2);
    const auto desired = static_cast<T>(~std::uint64_t{index});
    return gdaki::compare_swap<CallScope, Mode>(qp_, word, expected, desired, result_address(index),
                                                timeout_);
  }

  // Does the job's atomic, and replaces its result with the same value in the host's byte order.
  template <class T>
  GDAKI_INLINE Status atomic(std::uint32_t index) {
    const bool is_fetch_add =
        job_.operation == (sizeof(T) == 4 ? Operation::kFetchAdd4 : Operation::kFetchAdd8);
    Status status = is_fetch_add ? fetch_add<T>(index) : compare_swap<T>(index);
    if (status == Status::kOk) status = flush();
    if (status == Status::kOk) memory_.result[index] = gdaki::fetched<T>(result_address(index));
    return status;
  }

  // Overwrites the source of a put as soon as the counter says that the put has completed.
  GDAKI_INLINE Status put_and_count(std::uint32_t index) {
    Status status = put(index);
    if (status == Status::kOk)
      status = gdaki::count<CallScope, Mode>(qp_, result_address(index), kIncrement, timeout_);
    if (status == Status::kOk)
      status = gdaki::wait<kPerThreadMode>(qp_, &memory_.result[index], kIncrement, timeout_);
    memory_.source[index] = {};
    // All threads of the scope must stop together. If only other threads saw an error, this thread flushes
    // the queue in order to get that error too.
    const bool has_any_failed = Threads::any(status != Status::kOk);
    if (has_any_failed && status == Status::kOk) return gdaki::flush<Scope::kThread, kPerThreadMode>(qp_);
    return status;
  }

  // Any of the partner's messages may land in this receive.
  GDAKI_INLINE Status send_and_receive(std::uint32_t index) {
    const gdaki::Receive receive =
        gdaki::post_receive<kPerThreadMode>(qp_, local_ + target_offset(index), sizeof(Item), timeout_);
    const Status send_status =
        gdaki::send<CallScope, Mode>(qp_, local_ + source_offset(index), message_bytes(index), timeout_);
    const gdaki::Received received = gdaki::wait<kPerThreadMode>(qp_, receive, timeout_);
    memory_.result[index] = received.bytes;
    return send_status == Status::kOk ? received.status : send_status;
  }

  // Transfers the current items of all threads of the scope with one operation.
  GDAKI_INLINE Status transfer_jointly(std::uint32_t index) {
    const std::uint32_t first = index - Threads::rank();
    const std::uint64_t bytes = Threads::size() * sizeof(Item);
    if (job_.operation == Operation::kPutJointly) {
      return gdaki::put_jointly<CallScope, Mode>(qp_, remote_ + target_offset(first),
                                                 local_ + source_offset(first), bytes, timeout_);
    }
    Status status = gdaki::get_jointly<CallScope, Mode>(qp_, local_ + target_offset(first),
                                                        remote_ + source_offset(first), bytes, timeout_);
    if (status == Status::kOk) status = flush();
    return status == Status::kOk ? check_arrived(index) : status;
  }

  // Puts an even item in two parts, with the functions of gdaki::low, which reserve, fill and submit WQEs in
  // separate steps. Odd items, and all items on a transport without those functions, use an ordinary put on
  // the same queue.
  GDAKI_INLINE Status put_with_low_level_steps(std::uint32_t index) {
    namespace low = gdaki::low;
    const gdaki::RemoteAddress to = remote_ + target_offset(index);
    const gdaki::LocalAddress from = local_ + source_offset(index);
    const low::Slots slots = index % 2 == 0 ? low::reserve<kPerThreadMode>(qp_, 2, timeout_)
                                            : low::Slots{Status::kUnavailable, 0, 0};
    if (slots.status == Status::kUnavailable)
      return gdaki::put<Scope::kThread, kPerThreadMode>(qp_, to, from, sizeof(Item), timeout_);
    if (slots.status != Status::kOk) return slots.status;

    constexpr std::uint32_t kFirstPartBytes = sizeof(Item) - sizeof(std::uint32_t);
    low::fill_put(qp_, slots.first, to, from, kFirstPartBytes);
    const auto last_four_bytes = static_cast<std::uint32_t>(memory_.source[index].rank_tag >> 32);
    low::fill_put_inline(qp_, slots.first + 1, to + kFirstPartBytes, last_four_bytes);
    Status status = low::mark_ready<kPerThreadMode>(qp_, slots, timeout_);
    if (status == Status::kOk) status = low::ring<kPerThreadMode>(qp_);
    if (status == Status::kOk) status = low::wait<kPerThreadMode>(qp_, slots.end, timeout_);
    return status;
  }

  GDAKI_INLINE Status process_item(std::uint32_t index) {
    const gdaki::RemoteAddress signal = remote_ + offsetof(MatrixMemory, signal);
    switch (job_.operation) {
      case Operation::kPut: return put(index);
      case Operation::kPutInline:
        return gdaki::put_inline<CallScope, Mode>(qp_, remote_ + target_offset(index),
                                                  Item::make(job_.group.rank, index), timeout_);
      case Operation::kPutSignal:
        return gdaki::put_signal<CallScope, Mode>(qp_, remote_ + target_offset(index),
                                                  local_ + source_offset(index), sizeof(Item), signal,
                                                  kIncrement, timeout_);
      case Operation::kSignal:
        if (const Status status = put(index); status != Status::kOk) return status;
        return gdaki::signal<CallScope, Mode>(qp_, signal, kIncrement, timeout_);
      case Operation::kGet: return get(index);
      case Operation::kFetchAdd4:
      case Operation::kCompareSwap4: return atomic<std::uint32_t>(index);
      case Operation::kFetchAdd8:
      case Operation::kCompareSwap8: return atomic<std::uint64_t>(index);
      case Operation::kCount: return put_and_count(index);
      case Operation::kSend: return send_and_receive(index);
      case Operation::kPutJointly:
      case Operation::kGetJointly: return transfer_jointly(index);
      case Operation::kLowLevel: return put_with_low_level_steps(index);
    }
    return kWrongData;
  }

  const Job& job_;
  gdaki::QueuePair& qp_;
  gdaki::LocalAddress local_;
  gdaki::RemoteAddress remote_;
  MatrixMemory& memory_;
  Timeout timeout_;
};

}  // namespace verbatim::test
