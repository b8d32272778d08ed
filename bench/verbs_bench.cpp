// Measures the emulator's wall-clock bandwidth, message rate and latency between two processes. A plain
// process_vm_writev between the same processes is the baseline. Run it under `verbatim exec`.
#include <sys/uio.h>

#include <bit>

#include "tests/programs/forked_peer.hpp"
#include "tests/programs/verbs/endpoint.hpp"

namespace verbatim::test {
namespace {

constexpr std::uint32_t kLargeBytes = 1 << 20;
constexpr std::uint32_t kSmallBytes = 64;

// `run(count)` does `count` operations. Returns the seconds per operation, after a tenth as many to warm up.
template <class Run>
double seconds_per_operation(int count, Run run) {
  run(count / 10);
  const auto start = std::chrono::steady_clock::now();
  run(count);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / count;
}

// Polls without yielding, as most programs do.
void spin_for_completion(const Endpoint& endpoint) {
  ibv_wc completion{};
  while (ibv_poll_cq(endpoint.cq, 1, &completion) == 0) {
  }
  CHECK(completion.status == IBV_WC_SUCCESS);
}

// Keeps the send queue full.
double seconds_per_write(const Endpoint& endpoint, std::uint32_t size, int write_count) {
  return seconds_per_operation(write_count, [&](int count) {
    int posted = 0;
    for (int completed = 0; completed < count; ++completed) {
      for (; posted < count && posted - completed < static_cast<int>(Endpoint::kQueueDepth); ++posted)
        CHECK(endpoint.post(IBV_WR_RDMA_WRITE, endpoint.sge(0, size)) == 0);
      spin_for_completion(endpoint);
    }
  });
}

void print_throughput(Endpoint& endpoint, pid_t peer_pid) {
  constexpr int kRounds = 16;
  constexpr int kTransfersPerRound = 500;
  const iovec local{endpoint.memory.data(), kLargeBytes};
  const iovec remote{std::bit_cast<void*>(endpoint.peer.address), kLargeBytes};
  const auto copy = [&](int count) {
    for (int done = 0; done < count; ++done)
      CHECK(process_vm_writev(peer_pid, &local, 1, &remote, 1, /*flags=*/0) == kLargeBytes);
  };
  // The two are measured alternately, so that changes in the machine's speed affect both alike.
  double copy_seconds = 0;
  double write_seconds = 0;
  for (int round = 0; round < kRounds; ++round) {
    copy_seconds += seconds_per_operation(kTransfersPerRound, copy) / kRounds;
    write_seconds += seconds_per_write(endpoint, kLargeBytes, kTransfersPerRound) / kRounds;
  }
  std::printf("process_vm_writev, 1 MiB  %8.2f GB/s\n", kLargeBytes / copy_seconds / 1e9);
  std::printf("RDMA write, 1 MiB         %8.2f GB/s, %.2f of that\n", kLargeBytes / write_seconds / 1e9,
              copy_seconds / write_seconds);
  std::printf("RDMA write, 64 B          %8.0f messages/s\n",
              1 / seconds_per_write(endpoint, kSmallBytes, 200'000));
}

// Each side gets two completions in each round trip, one for its send and one for its receive. The side that
// replies waits for its receive before sending.
double seconds_per_round_trip(const Endpoint& endpoint, bool is_replier) {
  return seconds_per_operation(10'000, [&](int count) {
    for (int done = 0; done < count; ++done) {
      if (is_replier) spin_for_completion(endpoint);
      CHECK(endpoint.post(IBV_WR_SEND, endpoint.sge(0, kSmallBytes)) == 0);
      CHECK(endpoint.post_receive(endpoint.sge(0, kSmallBytes)) == 0);
      spin_for_completion(endpoint);
      if (!is_replier) spin_for_completion(endpoint);
    }
  });
}

void measure() {
  const ForkedPeer twin;  // Forks. Both processes run the rest, and twin.exchange() alone is a barrier.
  const Device device;
  Endpoint endpoint(device, {.buffer_bytes = kLargeBytes});
  endpoint.connect(twin.exchange(endpoint.connection_info()));
  for (int count = 0; count < 4; ++count) CHECK(endpoint.post_receive(endpoint.sge(0, kSmallBytes)) == 0);
  twin.exchange();
  if (!twin.is_child()) print_throughput(endpoint, twin.child);
  twin.exchange();
  const double round_trip_seconds = seconds_per_round_trip(endpoint, /*is_replier=*/twin.is_child());
  twin.exchange();
  twin.join();
  std::printf("Send and reply, 64 B      %8.1f us\n", round_trip_seconds * 1e6);
}

}  // namespace
}  // namespace verbatim::test

int main() { verbatim::test::measure(); }
