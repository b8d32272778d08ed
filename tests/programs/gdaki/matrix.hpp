// The host half of the matrix test, which runs every gdaki operation in every scope and sharing mode. This
// file prepares the memory, and checks it after the workers of matrix_worker.hpp have run. A scope is the
// threads that make a call together, and a sharing mode says which other threads may use the queue meanwhile.
#pragma once

#include <algorithm>
#include <vector>

#include "core/gdaki.hpp"
#include "tests/programs/cases.hpp"
#include "tests/programs/gdaki/matrix_worker.hpp"

namespace verbatim::test {

inline MatrixMemory initial_memory(std::uint32_t rank) {
  MatrixMemory memory{};
  memory.sum = kInitialSum;
  for (std::uint32_t index = 0; index < kItemCount; ++index) {
    memory.source[index] = Item::make(rank, index);
    memory.swap_word[index] = initial_swap_word(index);
    memory.status[index] = Status::kPending;
  }
  return memory;
}

// Checks that each intermediate sum was fetched exactly once. `mask` covers the bits of the atomic's operand:
// a 4-byte sum must wrap without changing the next 4 bytes.
inline void verify_sums(MatrixMemory memory, std::uint64_t mask) {
  CHECK(memory.sum == ((kInitialSum + kIncrement * kItemCount) & mask));
  std::ranges::sort(memory.result, {}, [&](std::uint64_t value) { return (value - kInitialSum) & mask; });
  for (std::uint32_t index = 0; index < kItemCount; ++index)
    CHECK(memory.result[index] == ((kInitialSum + kIncrement * index) & mask));
}

// Checks that every compare-and-swap fetched the initial value, and that only those of even items swapped.
inline void verify_swaps(const MatrixMemory& memory, std::uint64_t mask) {
  for (std::uint32_t index = 0; index < kItemCount; ++index) {
    const std::uint64_t initial = initial_swap_word(index);
    const std::uint64_t swapped = (initial & ~mask) | (~std::uint64_t{index} & mask);
    CHECK(memory.result[index] == (initial & mask));
    CHECK(memory.swap_word[index] == (index % 2 == 0 ? swapped : initial));
  }
}

// Checks that each of the partner's messages arrived exactly once, in any receive, and with the right length.
inline void verify_messages(const MatrixMemory& memory, std::uint32_t partner) {
  std::vector<bool> has_arrived(kItemCount);
  for (std::uint32_t index = 0; index < kItemCount; ++index) {
    const std::uint64_t sent_index = memory.target[index].index;
    CHECK(sent_index < kItemCount && !has_arrived[sent_index]);
    has_arrived[sent_index] = true;
    CHECK(memory.result[index] == message_bytes(sent_index));
    Item expected = Item::make(partner, sent_index);
    if (message_bytes(sent_index) < sizeof(Item)) expected.rank_tag = 0;
    CHECK(memory.target[index] == expected);
  }
}

inline void verify(const MatrixMemory& memory, const Job& job) {
  switch (job.operation) {
    case Operation::kFetchAdd4: return verify_sums(memory, UINT32_MAX);
    case Operation::kFetchAdd8: return verify_sums(memory, UINT64_MAX);
    case Operation::kCompareSwap4: return verify_swaps(memory, UINT32_MAX);
    case Operation::kCompareSwap8: return verify_swaps(memory, UINT64_MAX);
    case Operation::kSend: return verify_messages(memory, job.partner);
    default:
      for (std::uint32_t index = 0; index < kItemCount; ++index)
        CHECK(memory.target[index] == Item::make(job.partner, index));
  }
}

// A group, and a window that holds a MatrixMemory.
struct MatrixFixture {
  MatrixFixture(const gdaki::Bootstrap& bootstrap, gdaki::Location location,
                const gdaki::GroupOptions& options)
      : world(bootstrap), group(world, location, options), window(group, sizeof(MatrixMemory)) {}

  std::uint32_t partner() const { return world.size() - 1 - world.rank(); }

  // Resets the memory, and returns the job for `operation`.
  Job prepare(Operation operation) const {
    const MatrixMemory memory = initial_memory(world.rank());
    window.write(0, &memory, sizeof memory);
    return {.group = group.handle(), .window = window.handle(), .partner = partner(), .operation = operation};
  }

  // Checks that every worker ended with the status `expected`, and returns the memory.
  MatrixMemory check_statuses(std::uint32_t worker_count, Status expected) const {
    MatrixMemory memory{};
    window.read(0, &memory, sizeof memory);
    for (std::uint32_t worker = 0; worker < worker_count; ++worker) {
      if (memory.status[worker] != expected)
        std::fprintf(stderr, "worker %u: %s\n", worker, name(memory.status[worker]));
      CHECK(memory.status[worker] == expected);
    }
    return memory;
  }

  // `run_workers(job)` must run `worker_count` workers to completion.
  template <class RunWorkers>
  void run_and_verify(Operation operation, std::uint32_t worker_count, RunWorkers run_workers) const {
    const Job job = prepare(operation);
    world.barrier();
    run_workers(job);
    world.barrier();
    verify(check_statuses(worker_count, Status::kOk), job);
  }

  gdaki::Bootstrap world;
  gdaki::Group group;
  gdaki::Window window;
};

}  // namespace verbatim::test
