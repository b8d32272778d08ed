// A program on a Group, for any number of ranks. On each rank a block of threads fills a message and puts it
// to the next rank. The same code runs on whichever transport connects the two ranks.
#include <cstdio>

#include "core/gdaki.hpp"
#include "device/gdaki.hpp"

constexpr unsigned kThreads = 256;
constexpr std::uint64_t kTimeoutNs = 1'000'000'000;

struct Mailbox {
  float outgoing[kThreads];  // NOLINT(modernize-avoid-c-arrays)
  float incoming[kThreads];  // NOLINT(modernize-avoid-c-arrays)
  std::uint64_t signal;
};

__global__ void send_to_next(gdaki::GroupHandle group, gdaki::WindowHandle window, Mailbox* mailbox) {
  const std::uint32_t next = (group.rank + 1) % group.size;
  gdaki::QueuePair& qp = group.queue(next);
  const gdaki::RemoteAddress next_mailbox = window.remote(next);

  // Every thread writes one element, and then the block makes one put together.
  mailbox->outgoing[threadIdx.x] = static_cast<float>(group.rank);
  gdaki::put_jointly<gdaki::Scope::kBlock>(qp, next_mailbox + offsetof(Mailbox, incoming),
                                           window.local() + offsetof(Mailbox, outgoing),
                                           sizeof mailbox->outgoing);
  if (threadIdx.x != 0) return;

  // One thread signals the next rank, and waits for the signal of the previous rank.
  gdaki::signal(qp, next_mailbox + offsetof(Mailbox, signal));
  if (gdaki::wait(qp, &mailbox->signal, 1, gdaki::Deadline::after_ns(kTimeoutNs)) != gdaki::Status::kOk)
    __trap();
  if (gdaki::flush(qp) != gdaki::Status::kOk) __trap();
  printf("rank %u heard from rank %.0f\n", group.rank, mailbox->incoming[kThreads - 1]);
}

int main() try {
  const gdaki::Bootstrap world;
  int gpu_count = 0;
  if (cudaGetDeviceCount(&gpu_count) == cudaSuccess)
    cudaSetDevice(static_cast<int>(world.local_rank()) % gpu_count);

  const gdaki::Group group(world, gdaki::Location::kGpu);
  const gdaki::Window mailbox(group, sizeof(Mailbox));
  const std::uint32_t next = (world.rank() + 1) % world.size();
  std::printf("rank %u sends by %s\n", world.rank(), gdaki::name(group.transport(next)));

  send_to_next<<<1, kThreads>>>(group.handle(), mailbox.handle(), mailbox.data<Mailbox>());
  if (cudaGetLastError() != cudaSuccess || cudaDeviceSynchronize() != cudaSuccess) return 1;
  world.barrier();  // No rank may destroy its window while another is still accessing it.
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
