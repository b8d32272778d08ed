// Each rank sends a number to the next rank. When nvcc compiles this file a kernel sends the number, and when
// g++ compiles it a host thread does.
#include <cstdio>

#include "core/gdaki.hpp"
#include "device/gdaki.hpp"

struct Mailbox {
  std::uint64_t outgoing;
  std::uint64_t incoming;
  std::uint64_t signal;
  gdaki::Status status;
};

// Each rank sends this number plus its rank.
constexpr std::uint64_t kBaseValue = 100;

GDAKI_INLINE void send_to_next(gdaki::GroupHandle group, gdaki::WindowHandle window, Mailbox* mailbox) {
  const std::uint32_t next = (group.rank + 1) % group.size;
  gdaki::QueuePair& qp = group.queue(next);
  mailbox->outgoing = kBaseValue + group.rank;
  gdaki::put_signal(qp, window.remote(next) + offsetof(Mailbox, incoming),
                    window.local() + offsetof(Mailbox, outgoing), sizeof mailbox->outgoing,
                    window.remote(next) + offsetof(Mailbox, signal));
  mailbox->status = gdaki::flush(qp);
  if (mailbox->status == gdaki::Status::kOk) gdaki::wait(&mailbox->signal, 1);
}

#ifdef __CUDACC__
constexpr gdaki::Location kLocation = gdaki::Location::kGpu;
__global__ void kernel(gdaki::GroupHandle group, gdaki::WindowHandle window, Mailbox* mailbox) {
  send_to_next(group, window, mailbox);
}
bool run(const gdaki::Group& group, const gdaki::Window& window) {
  kernel<<<1, 1>>>(group.handle(), window.handle(), window.data<Mailbox>());
  return cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess;
}
#else
constexpr gdaki::Location kLocation = gdaki::Location::kHost;
bool run(const gdaki::Group& group, const gdaki::Window& window) {
  send_to_next(group.handle(), window.handle(), window.data<Mailbox>());
  return true;
}
#endif

int main() try {
  const gdaki::Bootstrap world;
  const gdaki::Group group(world, kLocation);
  const gdaki::Window window(group, sizeof(Mailbox));
  if (!run(group, window)) return 1;
  Mailbox mailbox{};
  window.read(0, &mailbox, sizeof mailbox);
  world.barrier();  // No rank may destroy its window while another is still accessing it.
  std::printf("rank %u: %s, received %lu\n", world.rank(), gdaki::name(mailbox.status), mailbox.incoming);
  const std::uint32_t previous = (world.rank() + world.size() - 1) % world.size();
  return mailbox.incoming == kBaseValue + previous ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
