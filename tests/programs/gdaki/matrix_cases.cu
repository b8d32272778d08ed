// Runs every gdaki operation from kernels, in every scope (the threads that make a call together) and every
// sharing mode (which other threads may use the queue meanwhile).
//
// These environment variables change the configuration:
//   RINGS=pinned              puts the rings in pinned host memory instead of GPU memory
//   DOORBELL=blueflame|proxy  replaces the direct doorbell
//   SHORT_ACK_TIMEOUT=yes     retransmits lost packets sooner
#include <optional>

#include "tests/programs/gdaki/matrix.hpp"

namespace verbatim::test {

using gdaki::Deadline;
using gdaki::Forever;

template <Scope CallScope, Sharing Mode, class Timeout>
__global__ void run_workers(Job job) {
  constexpr std::uint64_t kTimeoutNs = 1'000'000'000;
  Timeout timeout{};
  if constexpr (std::is_same_v<Timeout, Deadline>) timeout = Deadline::after_ns(kTimeoutNs);
  const std::uint32_t worker = blockIdx.x * blockDim.x + threadIdx.x;
  Worker<CallScope, Mode, Timeout>(job, timeout).run(worker, gridDim.x * blockDim.x);
}

// Posts NOPs until the 16-bit index of the queue under test is about to wrap. For gdaki::count() that queue
// is the companion: a second QP that waits for the first one's completions and then adds to the counter.
__global__ void advance_to_index_wrap(Job job) {
  namespace detail = gdaki::detail;
  gdaki::QueuePair& main_qp = job.group.queue(job.partner);
  gdaki::QueuePair& qp = job.operation == Operation::kCount ? *main_qp.companion : main_qp;
  const auto queue = detail::send_queue_of<Sharing::kExclusive>(qp);
  const auto fill_nop = [&](gdaki::Ticket ticket) {
    detail::begin_wqe(qp, ticket, detail::kNop, /*segments=*/1);
  };
  const gdaki::Ticket last_before_wrap = qp.reserved | 0xffff;

  // The block covers most of the distance, and then one thread posts all but the last two.
  constexpr std::uint32_t kSlotsPerThread = 2;
  while (qp.reserved + kSlotsPerThread * blockDim.x + 1 < last_before_wrap) {
    detail::post<Scope::kBlock>(queue, kSlotsPerThread, Forever{}, [&](gdaki::Ticket ticket) {
      for (std::uint32_t slot = 0; slot < kSlotsPerThread; ++slot) fill_nop(ticket + slot);
    });
  }
  for (gdaki::Ticket remaining = last_before_wrap - qp.reserved; threadIdx.x == 0 && remaining > 2;
       --remaining)
    detail::post<Scope::kThread>(queue, /*slots_per_thread=*/1, Forever{}, fill_nop);
}

namespace {

// One combination of a scope, a sharing mode and a kind of timeout.
struct Variant {
  const char* name;
  void (*kernel)(Job);
  Scope scope;
  unsigned blocks;
  unsigned threads;

  std::uint32_t worker_count() const { return blocks * threads; }
};

template <Scope CallScope, Sharing Mode, class Timeout = Forever>
Variant make_variant(const char* name, unsigned blocks, unsigned threads) {
  return {.name = name,
          .kernel = run_workers<CallScope, Mode, Timeout>,
          .scope = CallScope,
          .blocks = blocks,
          .threads = threads};
}

// Blocks of 40 or 80 threads end with a partial warp.
const std::array<Variant, 12> kVariants{
    make_variant<Scope::kThread, Sharing::kExclusive>("thread, exclusive", 1, 1),
    make_variant<Scope::kThread, Sharing::kBlock>("thread, block", 1, 80),
    make_variant<Scope::kThread, Sharing::kGpu>("thread, gpu", 3, 40),
    make_variant<Scope::kWarp, Sharing::kExclusive>("warp, exclusive", 1, 24),
    make_variant<Scope::kWarp, Sharing::kBlock>("warp, block", 1, 80),
    make_variant<Scope::kWarp, Sharing::kGpu>("warp, gpu", 3, 40),
    make_variant<Scope::kBlock, Sharing::kExclusive>("block, exclusive", 1, 80),
    make_variant<Scope::kBlock, Sharing::kBlock>("block, block", 1, 80),
    make_variant<Scope::kBlock, Sharing::kGpu>("block, gpu", 3, 40),
    make_variant<Scope::kThread, Sharing::kGpu, Deadline>("thread, gpu, with a deadline", 3, 40),
    make_variant<Scope::kWarp, Sharing::kBlock, Deadline>("warp, block, with a deadline", 1, 80),
    make_variant<Scope::kBlock, Sharing::kExclusive, Deadline>("block, exclusive, with a deadline", 1, 80),
};

bool is_env_equal(const char* variable, const std::string& value) {
  return std::getenv(variable) != nullptr && std::getenv(variable) == value;
}

MatrixFixture make_fixture(const gdaki::Bootstrap& world, const Variant& variant, std::uint32_t depth,
                           gdaki::ConnectOptions connect = {}) {
  // Threads that send together must all have posted their receives first, so they need a deep receive queue.
  const std::uint32_t receive_depth = variant.scope == Scope::kThread ? 4 : 256;
  gdaki::GroupOptions options{.queue = {.depth = depth,
                                        .receive_depth = receive_depth,
                                        .counters = true,
                                        .doorbell = gdaki::Doorbell::kDirect},
                              .connect = connect};
  if (is_env_equal("SHORT_ACK_TIMEOUT", "yes")) options.connect.ack_timeout = 4;
  if (is_env_equal("DOORBELL", "blueflame")) options.queue.doorbell = gdaki::Doorbell::kBlueFlame;
  if (is_env_equal("DOORBELL", "proxy")) options.queue.doorbell = gdaki::Doorbell::kProxy;
  return {world, is_env_equal("RINGS", "pinned") ? gdaki::Location::kPinned : gdaki::Location::kGpu, options};
}

void launch_and_wait(const Variant& variant, const Job& job) {
  variant.kernel<<<variant.blocks, variant.threads>>>(job);
  CHECK(cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess);
}

template <class Body>
void for_each_operation(const Variant& variant, Body body) {
  for (std::size_t index = 0; index < kOperationNames.size(); ++index) {
    current_step = std::string(kOperationNames.at(index)) + " (" + variant.name + ")";
    body(static_cast<Operation>(index));
  }
}

// Runs every operation in every variant. With a small `depth` there are far more items than slots, so the
// ring is full most of the time.
void run_matrix(std::uint32_t depth, bool wraps_index) {
  const gdaki::Bootstrap world;
  CHECK(cudaSetDevice(static_cast<int>(world.local_rank())) == cudaSuccess);
  for (const Variant& variant : kVariants) {
    const MatrixFixture fixture = make_fixture(world, variant, depth);
    for_each_operation(variant, [&](Operation operation) {
      if (wraps_index && world.rank() == 0) advance_to_index_wrap<<<1, 64>>>(fixture.prepare(operation));
      fixture.run_and_verify(operation, variant.worker_count(),
                             [&](const Job& job) { launch_and_wait(variant, job); });
    });
    // The tests check which transport and doorbell were used.
    if (&variant == &kVariants.front()) std::puts(fixture.group.explain(fixture.partner()).c_str());
  }
}

void full_ring() { run_matrix(/*depth=*/8, /*wraps_index=*/false); }
void index_wrap() { run_matrix(/*depth=*/128, /*wraps_index=*/true); }

// Rank 1 destroys its queues. Every thread of rank 0 must get the original error, whatever it was waiting
// for.
void failing_peer() {
  const gdaki::Bootstrap world;
  for (const Variant& variant : kVariants) {
    for_each_operation(variant, [&](Operation operation) {
      std::optional<MatrixFixture> fixture =
          make_fixture(world, variant, /*depth=*/8, {.ack_timeout = 1, .retry_count = 1});
      if (world.rank() == 1) fixture.reset();
      world.barrier();
      if (!fixture) return;
      launch_and_wait(variant, fixture->prepare(operation));
      fixture->check_statuses(variant.worker_count(), Status::kRetriesExceeded);
    });
  }
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"full_ring", full_ring}, {"index_wrap", index_wrap}, {"failing_peer", failing_peer}});
}
