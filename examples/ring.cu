// Each rank's block fills a message and passes it to the next rank, on whichever transport joins the two.
#include <cstdio>

#include "core/gdaki.hpp"
#include "device/gdaki.hpp"

constexpr unsigned kThreads = 256;

struct Mailbox {
  float outgoing[kThreads];  // NOLINT(modernize-avoid-c-arrays)
  float incoming[kThreads];  // NOLINT(modernize-avoid-c-arrays)
  std::uint64_t signal;
};

__global__ void pass_on(gdaki::GroupHandle group, gdaki::WindowHandle window, Mailbox* mine) {
  const std::uint32_t next = (group.rank + 1) % group.size;
  gdaki::QueuePair& qp = group.queue(next);
  const gdaki::RemoteAddress theirs = window.remote(next);
  mine->outgoing[threadIdx.x] = static_cast<float>(group.rank);
  gdaki::put_jointly<gdaki::Scope::kBlock>(qp, theirs + offsetof(Mailbox, incoming), window.local(),
                                           sizeof mine->outgoing);
  if (threadIdx.x != 0) return;
  gdaki::signal(qp, theirs + offsetof(Mailbox, signal));
  const auto deadline = gdaki::Deadline::after_ns(1'000'000'000);
  if (gdaki::wait(qp, &mine->signal, 1, deadline) != gdaki::Status::kOk ||
      gdaki::flush(qp) != gdaki::Status::kOk)
    __trap();
  printf("rank %u heard from rank %.0f\n", group.rank, mine->incoming[kThreads - 1]);
}

int main() try {
  const gdaki::Bootstrap world;
  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) == cudaSuccess) cudaSetDevice(static_cast<int>(world.local_rank()) % gpus);
  const gdaki::Group group(world, gdaki::Location::kGpu);
  const gdaki::Window mailbox(group, sizeof(Mailbox));
  std::printf("rank %u sends by %s\n", world.rank(),
              name(group.transport((world.rank() + 1) % world.size())));
  pass_on<<<1, kThreads>>>(group.handle(), mailbox.handle(), mailbox.data<Mailbox>());
  if (cudaGetLastError() != cudaSuccess || cudaDeviceSynchronize() != cudaSuccess) return 1;
  world.barrier();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
