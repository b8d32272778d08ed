// Real speed between two processes, beside a plain copy between the same two. Run it under `verbatim exec`.
#include <sys/uio.h>

#include <bit>

#include "tests/programs/twin.hpp"
#include "tests/programs/verbs/verbs_end.hpp"

namespace verbatim::test {
namespace {

constexpr std::uint32_t kLarge = 1 << 20;
constexpr std::uint32_t kSmall = 64;
constexpr int kTurns = 16;
constexpr int kRoundTrips = 10'000;

// Seconds for each of `count`, after a tenth as many to warm up.
template <class Run>
double time_each(int count, Run run) {
  run(count / 10);
  const auto start = std::chrono::steady_clock::now();
  run(count);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / count;
}

// Without yielding, as most programs poll.
void spin(const End& end) {
  ibv_wc completion{};
  while (ibv_poll_cq(end.cq, 1, &completion) == 0) {
  }
  CHECK(completion.status == IBV_WC_SUCCESS);
}

double time_writes(const End& end, std::uint32_t size, int total) {
  return time_each(total, [&](int count) {
    for (int posted = 0, done = 0; done < count; ++done) {
      for (; posted < count && posted - done < static_cast<int>(End::kDepth); ++posted)
        CHECK(end.post(IBV_WR_RDMA_WRITE, end.piece(0, size)) == 0);
      spin(end);
    }
  });
}

void measure() {
  const Twin twin;
  const Device device;
  End end(device, {.size = kLarge});
  end.connect(twin.exchange(end.card()));
  for (int count = 0; count < 4; ++count) CHECK(end.post_receive(end.piece(0, kSmall)) == 0);
  twin.exchange();
  if (!twin.is_child()) {
    const iovec local{end.memory.data(), kLarge};
    const iovec remote{std::bit_cast<void*>(end.peer.address), kLarge};
    // In turns, so that both meet the same changes in the machine's speed.
    double copy = 0;
    double write = 0;
    for (int turn = 0; turn < kTurns; ++turn) {
      copy += time_each(500,
                        [&](int count) {
                          while (count-- > 0)
                            CHECK(process_vm_writev(twin.child, &local, 1, &remote, 1, 0) == kLarge);
                        }) /
              kTurns;
      write += time_writes(end, kLarge, 500) / kTurns;
    }
    std::printf("process_vm_writev, 1 MiB  %8.2f GB/s\n", kLarge / copy / 1e9);
    std::printf("RDMA write, 1 MiB         %8.2f GB/s, %.2f of that\n", kLarge / write / 1e9, copy / write);
    std::printf("RDMA write, 64 B          %8.0f messages/s\n", 1 / time_writes(end, kSmall, 200'000));
  }
  twin.exchange();
  // A completion is a send's or a receive's. The child's first wait is for a receive, and its last for a
  // send.
  const double round_trip = time_each(kRoundTrips, [&](int count) {
    while (count-- > 0) {
      if (twin.is_child()) spin(end);
      CHECK(end.post(IBV_WR_SEND, end.piece(0, kSmall)) == 0 && end.post_receive(end.piece(0, kSmall)) == 0);
      spin(end);
      if (!twin.is_child()) spin(end);
    }
  });
  twin.exchange();
  twin.join();
  std::printf("Send and reply, 64 B      %8.1f us\n", round_trip * 1e6);
}

}  // namespace
}  // namespace verbatim::test

int main() { verbatim::test::measure(); }
