// Each rank passes a number to the next one. Built by nvcc, a kernel does that; built by g++, a host thread.
#include <cstdio>

#include "core/gdaki.hpp"
#include "device/gdaki.hpp"

struct Mailbox {
  std::uint64_t outgoing;
  std::uint64_t incoming;
  std::uint64_t signal;
  gdaki::Status status;
};

GDAKI_INLINE void pass_on(gdaki::GroupHandle group, gdaki::WindowHandle window, Mailbox* mine) {
  const std::uint32_t next = (group.rank + 1) % group.size;
  gdaki::QueuePair& qp = group.queue(next);
  mine->outgoing = 100 + group.rank;
  gdaki::put_signal(qp, window.remote(next) + offsetof(Mailbox, incoming), window.local(),
                    sizeof mine->outgoing, window.remote(next) + offsetof(Mailbox, signal));
  mine->status = gdaki::flush(qp);
  if (mine->status == gdaki::Status::kOk) gdaki::wait(&mine->signal, 1);
}

#ifdef __CUDACC__
constexpr gdaki::Location kLocation = gdaki::Location::kGpu;
__global__ void kernel(gdaki::GroupHandle group, gdaki::WindowHandle window, Mailbox* mine) {
  pass_on(group, window, mine);
}
bool run(const gdaki::Group& group, const gdaki::Window& window) {
  kernel<<<1, 1>>>(group.handle(), window.handle(), window.data<Mailbox>());
  return cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess;
}
#else
constexpr gdaki::Location kLocation = gdaki::Location::kHost;
bool run(const gdaki::Group& group, const gdaki::Window& window) {
  pass_on(group.handle(), window.handle(), window.data<Mailbox>());
  return true;
}
#endif

int main() try {
  const gdaki::Bootstrap world;
  const gdaki::Group group(world, kLocation);
  const gdaki::Window window(group, sizeof(Mailbox));
  if (!run(group, window)) return 1;
  Mailbox mine{};
  window.read(0, &mine, sizeof mine);
  world.barrier();
  std::printf("rank %u: %s, received %lu\n", world.rank(), name(mine.status), mine.incoming);
  return mine.incoming == 100 + (world.rank() + world.size() - 1) % world.size() ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
