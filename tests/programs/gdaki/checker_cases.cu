// Mistakes for the checker to find, in addition to those of examples/bugs. The checker is the part of
// Verbatim that watches kernels and NICs for races and for misuse of queues. Each mistake has a faulty
// version and a corrected one, which `link.is_fixed` selects. The environment variable CASE selects a case,
// and the comment "at CASE" marks the line that the checker must report. harness.cuh defines Link and the
// helpers that drive a queue by hand.
#include <cstdlib>
#include <map>

#include "examples/bugs/programs/harness.cuh"

namespace {

// Changes the source of a put that has not completed.
__global__ void reuse_source(Link link) {
  gdaki::put(*link.qp, link.remote + kData, link.local + kData, kSmallBytes);
  if (link.is_fixed) gdaki::flush(*link.qp);
  link.memory->data[3] = 1;  // at source_changed
  gdaki::flush(*link.qp);
}

// Changes the source of a put after flushing a different QP. The put has completed by then, but only by luck.
__global__ void flush_other_qp(Link link) {
  gdaki::put(*link.qp, link.remote + kData, link.local + kData, kSmallBytes);
  gdaki::put(*link.other_qp, link.remote + kFlags, link.local + kFlags, 16);
  gdaki::flush(*link.other_qp);
  __nanosleep(500'000);
  if (link.is_fixed) gdaki::flush(*link.qp);
  link.memory->data[3] = 1;  // at wrong_flush
}

__global__ void put_and_signal(Link link) {
  link.memory->data[7] = 1;
  gdaki::put_signal(*link.qp, link.remote + kData, link.local + kData, kSmallBytes, link.remote);
  gdaki::flush(*link.qp);
}

// Reads data that has landed by then, without having seen its signal.
__global__ void sleep_and_read(Link link) {
  __nanosleep(900'000);
  if (link.is_fixed) gdaki::wait(&link.memory->signal, 1);
  link.memory->credit = link.memory->data[0];  // at lucky_read
}

// Reads the destination of a get before the flush.
__global__ void read_before_flush(Link link) {
  gdaki::get(*link.qp, link.local + kData, link.remote + kData, kSmallBytes);
  if (link.is_fixed) gdaki::flush(*link.qp);
  link.memory->credit = link.memory->data[0];  // at early_get
  gdaki::flush(*link.qp);
}

// Sets the upper half of every word to 1, so that the receiver can poll any word as a flag.
__global__ void put_flags(Link link) {
  for (int index = 0; index < 16; ++index) link.memory->data[index] = u64{1} << 32 | 1;
  gdaki::put_signal(*link.qp, link.remote + kData, link.local + kData, 128, link.remote);
  gdaki::flush(*link.qp);
}

// Polls the last word of a message instead of its signal, and then reads the first word.
__global__ void poll_last_word(Link link) {
  if (link.is_fixed) gdaki::wait(&link.memory->signal, 1);
  while (*static_cast<volatile u64*>(&link.memory->data[15]) == 0) {  // at polled_last_word
  }
  __threadfence();  // Orders the load of the data after the load of the flag.
  link.memory->credit = link.memory->data[0];
}

// Polls the first word of a message instead of its signal, and then reads the last word.
__global__ void poll_first_word(Link link) {
  while (*static_cast<volatile u64*>(&link.memory->data[0]) == 0) {
  }
  if (link.is_fixed) gdaki::wait(&link.memory->signal, 1);
  __threadfence();                              // Orders the load of the data after the load of the flag.
  link.memory->credit = link.memory->data[15];  // at polled_first_word
}

// Polls as NCCL's LL protocol does: every 8-byte word holds 4 bytes of data and its own flag.
__global__ void poll_data_with_flags(Link link) {
  for (int index = 0; index < 16; ++index) {
    uint2 pair{};
    while (pair.y != 1)
      asm volatile("ld.volatile.global.v2.u32 {%0, %1}, [%2];"
                   : "=r"(pair.x), "=r"(pair.y)
                   : "l"(&link.memory->data[index]));
    link.memory->credit += pair.x;
  }
}

// Polls as NCCL's LL128 protocol does: eight lanes read a line of 128 bytes, whose last word is the flag.
__global__ void poll_line(Link link) {
  if (link.is_fixed) gdaki::wait(&link.memory->signal, 1);
  const u64* const lane_words = &link.memory->data[std::size_t{2} * threadIdx.x];
  constexpr unsigned kEightLanes = 0xff;
  ulonglong2 pair{};
  do {
    asm volatile("ld.volatile.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(pair.x), "=l"(pair.y)
                 : "l"(lane_words));  // at polled_line
  } while (__any_sync(kEightLanes, static_cast<int>(threadIdx.x == 7 && pair.y == 0)) != 0);
  atomicAdd(reinterpret_cast<unsigned long long*>(&link.memory->credit), pair.x);
}

// Updates a counter in the source of a put while that put is still in flight.
__global__ void count_in_last_word(Link link) {
  for (u64 count = 1; count <= 2; ++count) {
    link.memory->data[7] = count;  // at counted_writes
    gdaki::put(*link.qp, link.remote + kData, link.local + kData, kSmallBytes);
    if (link.is_fixed || count == 2) gdaki::flush(*link.qp);
  }
}

// Reuses the source of a request. In the fixed version the peer's reply proves that the request has been
// read.
__global__ void send_request(Link link) {
  gdaki::put_signal(*link.qp, link.remote + kData, link.local + kData, kSmallBytes, link.remote);
  if (link.is_fixed) gdaki::wait(&link.memory->signal, 1);
  link.memory->data[0] = 1;  // at reply
  gdaki::flush(*link.qp);
}

__global__ void send_reply(Link link) {
  gdaki::wait(&link.memory->signal, 1);
  gdaki::signal(*link.qp, link.remote);
  gdaki::flush(*link.qp);
}

// Rings the doorbell with no fence after the doorbell record.
__global__ void ring_without_fence(Link link) {
  gdaki::low::fill_put(*link.qp, /*ticket=*/0, link.remote + kData, link.local + kData, kSmallBytes);
  __threadfence();  // Orders the WQE before the doorbell record.
  write_doorbell_record(*link.qp, /*end=*/1);
  if (link.is_fixed) __threadfence();  // Orders the doorbell record before the doorbell.
  ring_doorbell(*link.qp, /*end=*/1);  // at unfenced_record
  wait_for_cqe(*link.qp, /*index=*/0);
}

// One thread rings for the WQEs of its whole block, with fences of only block scope.
__global__ void ring_with_block_fences(Link link) {
  gdaki::low::fill_put(*link.qp, threadIdx.x, link.remote + kData, link.local + kData, kSmallBytes);
  __syncthreads();  // Orders all threads' WQEs before the first thread's fence.
  if (threadIdx.x != 0) return;
  const auto fence = [&] {
    if (link.is_fixed) {
      __threadfence();
    } else {
      __threadfence_block();
    }
  };
  fence();  // Must order the WQEs before the doorbell record.
  write_doorbell_record(*link.qp, blockDim.x);
  fence();                              // Must order the doorbell record before the doorbell.
  ring_doorbell(*link.qp, blockDim.x);  // at block_fence
  wait_for_cqe(*link.qp, blockDim.x - 1);
}

// Makes a WQE visible to the NIC with a fence of GPU scope instead of system scope.
__global__ void ring_with_gpu_fence(Link link) {
  gdaki::low::fill_put(*link.qp, /*ticket=*/0, link.remote + kData, link.local + kData, kSmallBytes);
  // Orders the WQE before the doorbell record.
  if (link.is_fixed) {
    __threadfence_system();
  } else {
    __threadfence();
  }
  write_doorbell_record(*link.qp, /*end=*/1);  // at gpu_fence
  __threadfence_system();                      // Orders the doorbell record before the doorbell.
  ring_doorbell(*link.qp, /*end=*/1);
  wait_for_cqe(*link.qp, /*index=*/0);
}

// Fills one slot, but rings for two.
__global__ void skip_a_slot(Link link) {
  gdaki::low::fill_put(*link.qp, /*ticket=*/0, link.remote + kData, link.local + kData, kSmallBytes);
  submit(*link.qp, link.is_fixed ? 1 : 2);  // at empty_slot
  wait_for_cqe(*link.qp, /*index=*/0);
}

// Sends a signal without flushing. The host then destroys the queues.
__global__ void signal_without_flush(Link link) { gdaki::signal(*link.qp, link.remote); }

__global__ void await_signal(Link link) { gdaki::wait(&link.memory->signal, 1); }

// Waits for a second signal that never comes, in a loop that counts its iterations.
__global__ void count_and_spin(Link link) {
  const volatile u64* const signal = &link.memory->signal;
  u64 iterations = 0;
  while (*signal < 2) ++iterations;  // at counting_loop
  link.memory->credit = iterations;
}

// Waits for a second signal that never comes, in a loop that reads the clock.
__global__ void time_and_spin(Link link) {
  const volatile u64* const signal = &link.memory->signal;
  const long long end = clock64() + (1LL << 60);  // This time is never reached.
  while (*signal < 2 && clock64() < end) {        // at timing_loop
  }
}

}  // namespace

void run(Rank& self) {
  using Kernel = void (*)(Link);
  // Each case is the kernel of rank 0 and, if rank 1 has one, the kernel of rank 1.
  struct Case {
    Kernel sender;
    Kernel receiver = nullptr;
  };
  const std::map<std::string, Case> cases{{"source_changed", {reuse_source}},
                                          {"wrong_flush", {flush_other_qp}},
                                          {"lucky_read", {put_and_signal, sleep_and_read}},
                                          {"early_get", {read_before_flush}},
                                          {"polled_last_word", {put_flags, poll_last_word}},
                                          {"polled_first_word", {put_flags, poll_first_word}},
                                          {"polled_pairs", {put_flags, poll_data_with_flags}},
                                          {"polled_line", {put_flags, poll_line}},
                                          {"counted_writes", {count_in_last_word}},
                                          {"reply", {send_request, send_reply}},
                                          {"unfenced_record", {ring_without_fence}},
                                          {"block_fence", {ring_with_block_fences}},
                                          {"gpu_fence", {ring_with_gpu_fence}},
                                          {"empty_slot", {skip_a_slot}},
                                          {"early_teardown", {signal_without_flush, await_signal}},
                                          {"counting_loop", {put_and_signal, count_and_spin}},
                                          {"timing_loop", {put_and_signal, time_and_spin}}};
  const char* const name = std::getenv("CASE");
  const Case selected = cases.at(name != nullptr ? name : "");
  self.connect();

  const Kernel kernel = self.rank == 0 ? selected.sender : selected.receiver;
  if (kernel == nullptr) return;
  unsigned threads = 1;
  if (kernel == ring_with_block_fences) threads = 64;
  if (kernel == poll_line) threads = 8;
  kernel<<<1, threads>>>(self.link_to(1 - self.rank));
  if (kernel == signal_without_flush && cudaDeviceSynchronize() == cudaSuccess) self.queues.clear();
}
