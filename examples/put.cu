// The smallest gdaki program, for two ranks. Rank 0's kernel puts a message into rank 1's GPU memory,
// followed by a signal. Rank 1's kernel waits for the signal and prints the message.
#include <cstdio>

#include "core/gdaki.hpp"
#include "device/gdaki.hpp"

struct Mailbox {
  std::uint64_t signal;
  std::uint64_t message;
};

// `local` is the address of `mailbox` for the NIC, and `remote` is the address of the peer's mailbox.
__global__ void send(gdaki::QueuePair* qp, Mailbox* mailbox, gdaki::LocalAddress local,
                     gdaki::RemoteAddress remote) {
  constexpr std::size_t kMessage = offsetof(Mailbox, message);
  constexpr std::size_t kSignal = offsetof(Mailbox, signal);
  mailbox->message = 42;
  gdaki::put_signal(*qp, remote + kMessage, local + kMessage, sizeof mailbox->message, remote + kSignal);
  if (gdaki::flush(*qp) != gdaki::Status::kOk) __trap();
}

__global__ void receive(const Mailbox* mailbox) {
  gdaki::wait(&mailbox->signal, 1);
  printf("rank 1 received %lu\n", mailbox->message);
}

int main() try {
  gdaki::Bootstrap world;
  const gdaki::Device nic;
  const gdaki::Buffer mailbox(nic, gdaki::Location::kGpu, sizeof(Mailbox));
  gdaki::Queue queue(nic, gdaki::Location::kGpu);

  // Exchange endpoints and addresses over the bootstrap network.
  const std::uint32_t peer = 1 - world.rank();
  queue.connect(world.all_gather(queue.endpoint()).at(peer));
  const gdaki::RemoteAddress peer_mailbox = world.all_gather(mailbox.remote()).at(peer);

  if (world.rank() == 0) {
    send<<<1, 1>>>(queue.handle(), mailbox.data<Mailbox>(), mailbox.local(), peer_mailbox);
  } else {
    receive<<<1, 1>>>(mailbox.data<Mailbox>());
  }
  if (cudaGetLastError() != cudaSuccess || cudaDeviceSynchronize() != cudaSuccess) return 1;
  world.barrier();  // Neither rank may destroy its queue while the other is still using the connection.
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
