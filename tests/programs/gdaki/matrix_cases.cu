// Every operation, scope and sharing mode from kernels. RINGS=pinned, and DOORBELL=blueflame or proxy, choose
// the rest. With IMPATIENT=yes a lost packet is sent again sooner.
#include <optional>

#include "tests/programs/gdaki/matrix.hpp"

namespace verbatim::test {

template <Scope Callers, Sharing Users, bool Timed>
__global__ void work(Job job) {
  const std::uint32_t worker = blockIdx.x * blockDim.x + threadIdx.x;
  if constexpr (Timed) {
    Worker<Callers, Users, gdaki::Deadline>(job, gdaki::Deadline::after_ns(1'000'000'000))
        .run(worker, gridDim.x * blockDim.x);
  } else {
    Worker<Callers, Users, gdaki::Forever>(job, {}).run(worker, gridDim.x * blockDim.x);
  }
}

// Posts NOPs until the queue's 16-bit index is just short of wrapping.
__global__ void approach_wrap(Job job) {
  gdaki::QueuePair& main = job.group.queue(job.partner);
  gdaki::QueuePair& qp = job.operation == Operation::kCount ? *main.companion : main;
  const auto queue = gdaki::detail::open<Sharing::kExclusive>(qp);
  const gdaki::Ticket goal = qp.reserved | 0xffff;
  while (qp.reserved + 2 * blockDim.x + 1 < goal) {
    gdaki::detail::post<Scope::kBlock>(queue, 2, gdaki::Forever{}, [&](gdaki::Ticket ticket) {
      for (int slot = 0; slot < 2; ++slot)
        gdaki::detail::begin(qp, ticket + slot, gdaki::detail::Opcode{}, 1);
    });
  }
  for (gdaki::Ticket left = goal - qp.reserved; threadIdx.x == 0 && left > 2; --left) {
    gdaki::detail::post<Scope::kThread>(queue, 1, gdaki::Forever{}, [&](gdaki::Ticket ticket) {
      gdaki::detail::begin(qp, ticket, gdaki::detail::Opcode{}, 1);
    });
  }
}

namespace {

struct Variant {
  const char* name;
  void (*kernel)(Job);
  unsigned blocks;
  unsigned threads;
  bool alone;
};

// Blocks of 40 and 80 end in a short warp.
const std::array<Variant, 12> kVariants{{
    {"thread, exclusive", work<Scope::kThread, Sharing::kExclusive, false>, 1, 1, true},
    {"thread, block", work<Scope::kThread, Sharing::kBlock, false>, 1, 80, true},
    {"thread, gpu", work<Scope::kThread, Sharing::kGpu, false>, 3, 40, true},
    {"warp, exclusive", work<Scope::kWarp, Sharing::kExclusive, false>, 1, 24, false},
    {"warp, block", work<Scope::kWarp, Sharing::kBlock, false>, 1, 80, false},
    {"warp, gpu", work<Scope::kWarp, Sharing::kGpu, false>, 3, 40, false},
    {"block, exclusive", work<Scope::kBlock, Sharing::kExclusive, false>, 1, 80, false},
    {"block, block", work<Scope::kBlock, Sharing::kBlock, false>, 1, 80, false},
    {"block, gpu", work<Scope::kBlock, Sharing::kGpu, false>, 3, 40, false},
    {"thread, gpu, with a deadline", work<Scope::kThread, Sharing::kGpu, true>, 3, 40, true},
    {"warp, block, with a deadline", work<Scope::kWarp, Sharing::kBlock, true>, 1, 80, false},
    {"block, exclusive, with a deadline", work<Scope::kBlock, Sharing::kExclusive, true>, 1, 80, false},
}};

bool is_set(const char* variable, const std::string& value) {
  return std::getenv(variable) != nullptr && std::getenv(variable) == value;
}

// The threads of a scope each need a receive before any sends.
Table make_table(const gdaki::Bootstrap& world, const Variant& variant, std::uint32_t depth,
                 gdaki::ConnectOptions connect = {}) {
  gdaki::GroupOptions options{.queue = {depth, variant.alone ? 4U : 256U, true, gdaki::Doorbell::kDirect},
                              .connect = connect};
  if (is_set("IMPATIENT", "yes")) options.connect.ack_timeout = 4;
  if (is_set("DOORBELL", "blueflame")) options.queue.doorbell = gdaki::Doorbell::kBlueFlame;
  if (is_set("DOORBELL", "proxy")) options.queue.doorbell = gdaki::Doorbell::kProxy;
  return {world, is_set("RINGS", "pinned") ? gdaki::Location::kPinned : gdaki::Location::kGpu, options};
}

void launch(const Variant& variant, const Job& job) {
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

// With far more items than slots, the ring is full throughout.
void full_ring(bool wraps) {
  const gdaki::Bootstrap world;
  CHECK(cudaSetDevice(static_cast<int>(world.local_rank())) == cudaSuccess);
  for (const Variant& variant : kVariants) {
    const Table table = make_table(world, variant, wraps ? 128 : 8);
    for_each_operation(variant, [&](Operation operation) {
      if (wraps && world.rank() == 0) approach_wrap<<<1, 64>>>(table.prepare(operation));
      table.play(operation, variant.blocks * variant.threads, [&](const Job& job) { launch(variant, job); });
    });
    if (&variant == kVariants.data()) std::puts(table.group.explain(table.partner()).c_str());
  }
}

// Every thread must learn the cause, whatever it was waiting for.
void failing_peer() {
  const gdaki::Bootstrap world;
  for (const Variant& variant : kVariants) {
    for_each_operation(variant, [&](Operation operation) {
      std::optional<Table> table = make_table(world, variant, 8, {.ack_timeout = 1, .retry_count = 1});
      if (world.rank() == 1) table.reset();
      world.barrier();
      if (!table) return;
      launch(variant, table->prepare(operation));
      table->read(variant.blocks * variant.threads, Status::kRetriesExceeded);
    });
  }
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"full_ring", [] { full_ring(false); }},
                   {"index_wrap", [] { full_ring(true); }},
                   {"failing_peer", failing_peer}});
}
