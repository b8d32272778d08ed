// Rank 0's kernel puts a message into rank 1's GPU memory; rank 1's kernel waits for its signal and prints
// it.
#include <cstdio>

#include "core/gdaki.hpp"
#include "device/gdaki.hpp"

struct Mailbox {
  std::uint64_t signal;
  std::uint64_t message;
};

__global__ void send(gdaki::QueuePair* qp, Mailbox* mine, gdaki::LocalAddress from, gdaki::RemoteAddress to) {
  constexpr std::size_t kMessage = offsetof(Mailbox, message);
  mine->message = 42;
  gdaki::put_signal(*qp, to + kMessage, from + kMessage, sizeof mine->message, to);
  if (gdaki::flush(*qp) != gdaki::Status::kOk) __trap();
}

__global__ void receive(const Mailbox* mine) {
  gdaki::wait(&mine->signal, 1);
  printf("rank 1 received %lu\n", mine->message);
}

int main() try {
  gdaki::Bootstrap world;
  const gdaki::Device nic;
  const gdaki::Buffer mailbox(nic, gdaki::Location::kGpu, sizeof(Mailbox));
  gdaki::Queue queue(nic, gdaki::Location::kGpu);

  const std::uint32_t peer = 1 - world.rank();
  queue.connect(world.all_gather(queue.endpoint()).at(peer));
  const gdaki::RemoteAddress theirs = world.all_gather(mailbox.remote()).at(peer);

  if (world.rank() == 0) {
    send<<<1, 1>>>(queue.handle(), mailbox.data<Mailbox>(), mailbox.local(), theirs);
  } else {
    receive<<<1, 1>>>(mailbox.data<Mailbox>());
  }
  if (cudaGetLastError() != cudaSuccess || cudaDeviceSynchronize() != cudaSuccess) return 1;
  world.barrier();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
