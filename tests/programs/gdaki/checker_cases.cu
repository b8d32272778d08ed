// Mistakes that examples/bugs lacks, each beside its remedy. CASE names one, and a comment marks its line.
#include <cstdlib>
#include <map>

#include "examples/bugs/harness.cuh"

namespace {

__global__ void reuse_source(Link link) {
  gdaki::put(*link.qp, link.there + kData, link.here + kData, 64);
  if (link.fixed) gdaki::flush(*link.qp);
  link.mine->data[3] = 1;  // at source_changed
  gdaki::flush(*link.qp);
}

__global__ void flush_other_qp(Link link) {
  gdaki::put(*link.qp, link.there + kData, link.here + kData, 64);
  gdaki::put(*link.other_qp, link.there + kFlags, link.here + kFlags, 16);
  gdaki::flush(*link.other_qp);
  __nanosleep(500'000);
  if (link.fixed) gdaki::flush(*link.qp);
  link.mine->data[3] = 1;  // at wrong_flush
}

__global__ void put_and_signal(Link link) {
  link.mine->data[7] = 1;
  gdaki::put_signal(*link.qp, link.there + kData, link.here + kData, 64, link.there);
  gdaki::flush(*link.qp);
}

__global__ void sleep_and_read(Link link) {
  __nanosleep(900'000);
  if (link.fixed) gdaki::wait(&link.mine->signal, 1);
  link.mine->credit = link.mine->data[0];  // at lucky_read
}

__global__ void read_fetched(Link link) {
  gdaki::get(*link.qp, link.here + kData, link.there + kData, 64);
  if (link.fixed) gdaki::flush(*link.qp);
  link.mine->credit = link.mine->data[0];  // at early_get
  gdaki::flush(*link.qp);
}

// Every word is a flag, for whoever takes it for one.
__global__ void put_flags(Link link) {
  for (int at = 0; at < 16; ++at) link.mine->data[at] = u64{1} << 32 | 1;
  gdaki::put_signal(*link.qp, link.there + kData, link.here + kData, 128, link.there);
  gdaki::flush(*link.qp);
}

__global__ void poll_last_word(Link link) {
  if (link.fixed) gdaki::wait(&link.mine->signal, 1);
  while (*static_cast<volatile u64*>(&link.mine->data[15]) == 0) {  // at polled_last_word
  }
  __threadfence();
  link.mine->credit = link.mine->data[0];
}

__global__ void poll_first_word(Link link) {
  while (*static_cast<volatile u64*>(&link.mine->data[0]) == 0) {
  }
  if (link.fixed) gdaki::wait(&link.mine->signal, 1);
  __threadfence();
  link.mine->credit = link.mine->data[15];  // at polled_first_word
}

// As in NCCL's LL protocol.
__global__ void poll_data_with_flags(Link link) {
  for (int at = 0; at < 16; ++at) {
    uint2 pair{};
    while (pair.y != 1)
      asm volatile("ld.volatile.global.v2.u32 {%0, %1}, [%2];"
                   : "=r"(pair.x), "=r"(pair.y)
                   : "l"(&link.mine->data[at]));
    link.mine->credit += pair.x;
  }
}

// As in NCCL's LL128 protocol: eight lanes read 128 bytes, whose last word is the flag.
__global__ void poll_line(Link link) {
  if (link.fixed) gdaki::wait(&link.mine->signal, 1);
  const u64* const part = &link.mine->data[std::size_t{2} * threadIdx.x];
  ulonglong2 pair{};
  do {
    asm volatile("ld.volatile.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(pair.x), "=l"(pair.y)
                 : "l"(part));  // at polled_line
  } while (__any_sync(0xff, static_cast<int>(threadIdx.x == 7 && pair.y == 0)) != 0);
  atomicAdd(reinterpret_cast<unsigned long long*>(&link.mine->credit), pair.x);
}

__global__ void count_in_last_word(Link link) {
  for (u64 count = 1; count <= 2; ++count) {
    link.mine->data[7] = count;  // at counted_writes
    gdaki::put(*link.qp, link.there + kData, link.here + kData, 64);
    if (link.fixed || count == 2) gdaki::flush(*link.qp);
  }
}

__global__ void ask(Link link) {
  gdaki::put_signal(*link.qp, link.there + kData, link.here + kData, 64, link.there);
  if (link.fixed) gdaki::wait(&link.mine->signal, 1);
  link.mine->data[0] = 1;  // at reply
  gdaki::flush(*link.qp);
}

__global__ void reply(Link link) {
  gdaki::wait(&link.mine->signal, 1);
  gdaki::signal(*link.qp, link.there);
  gdaki::flush(*link.qp);
}

__global__ void ring_at_once(Link link) {
  gdaki::low::fill_put(*link.qp, 0, link.there + kData, link.here + kData, 64);
  __threadfence();
  write_record(*link.qp, 1);
  if (link.fixed) __threadfence();
  ring(*link.qp, 1);  // at unfenced_record
  await_cqe(*link.qp, 0);
}

__global__ void fence_for_others(Link link) {
  gdaki::low::fill_put(*link.qp, threadIdx.x, link.there + kData, link.here + kData, 64);
  __syncthreads();
  if (threadIdx.x != 0) return;
  link.fixed ? __threadfence() : __threadfence_block();
  write_record(*link.qp, blockDim.x);
  link.fixed ? __threadfence() : __threadfence_block();
  ring(*link.qp, blockDim.x);  // at block_fence
  await_cqe(*link.qp, blockDim.x - 1);
}

__global__ void fence_for_the_gpu(Link link) {
  gdaki::low::fill_put(*link.qp, 0, link.there + kData, link.here + kData, 64);
  link.fixed ? __threadfence_system() : __threadfence();
  write_record(*link.qp, 1);  // at gpu_fence
  __threadfence_system();
  ring(*link.qp, 1);
  await_cqe(*link.qp, 0);
}

__global__ void skip_a_slot(Link link) {
  gdaki::low::fill_put(*link.qp, 0, link.there + kData, link.here + kData, 64);
  submit(*link.qp, link.fixed ? 1 : 2);  // at empty_slot
  await_cqe(*link.qp, 0);
}

__global__ void signal_and_leave(Link link) { gdaki::signal(*link.qp, link.there); }

__global__ void await_signal(Link link) { gdaki::wait(&link.mine->signal, 1); }

__global__ void count_and_spin(Link link) {
  const volatile u64* const signal = &link.mine->signal;
  u64 turns = 0;
  while (*signal < 2) ++turns;  // at counting_loop
  link.mine->credit = turns;
}

__global__ void time_and_spin(Link link) {
  const volatile u64* const signal = &link.mine->signal;
  const long long end = clock64() + (1LL << 60);
  while (*signal < 2 && clock64() < end) {  // at timing_loop
  }
}

}  // namespace

void run(Rank& self) {
  using Kernel = void (*)(Link);
  const std::map<std::string, std::pair<Kernel, Kernel>> cases{
      {"source_changed", {reuse_source, nullptr}},
      {"wrong_flush", {flush_other_qp, nullptr}},
      {"lucky_read", {put_and_signal, sleep_and_read}},
      {"early_get", {read_fetched, nullptr}},
      {"polled_last_word", {put_flags, poll_last_word}},
      {"polled_first_word", {put_flags, poll_first_word}},
      {"polled_pairs", {put_flags, poll_data_with_flags}},
      {"polled_line", {put_flags, poll_line}},
      {"counted_writes", {count_in_last_word, nullptr}},
      {"reply", {ask, reply}},
      {"unfenced_record", {ring_at_once, nullptr}},
      {"block_fence", {fence_for_others, nullptr}},
      {"gpu_fence", {fence_for_the_gpu, nullptr}},
      {"empty_slot", {skip_a_slot, nullptr}},
      {"early_teardown", {signal_and_leave, await_signal}},
      {"counting_loop", {put_and_signal, count_and_spin}},
      {"timing_loop", {put_and_signal, time_and_spin}}};
  const char* const name = std::getenv("CASE");
  const auto [first, second] = cases.at(name != nullptr ? name : "");
  self.connect();
  std::map<Kernel, unsigned> threads{{fence_for_others, 64}, {poll_line, 8}};
  if (const Kernel kernel = self.rank == 0 ? first : second)
    kernel<<<1, std::max(threads[kernel], 1U)>>>(self.to(1 - self.rank));
  if (self.rank == 0 && first == signal_and_leave && cudaDeviceSynchronize() == cudaSuccess)
    self.queues.clear();
}
