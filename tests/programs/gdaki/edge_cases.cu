// Edge cases of gdaki in kernels: deadlines, invalid requests, huge messages, several rails and many windows.
// A group is a set of queues that connects every rank to every rank, and a window is memory that they can all
// reach. A rail is the NICs that have the same number in every host.
#include <cstring>

#include "core/gdaki.hpp"
#include "device/gdaki.hpp"
#include "tests/programs/cuda/gpu_array.cuh"

// A check inside a kernel. If it fails, the kernel traps at this line, which fails the test.
#define EXPECT(condition) ((condition) ? void() : __trap())

namespace verbatim::test {

using gdaki::Deadline;
using gdaki::GroupHandle;
using gdaki::Scope;
using gdaki::Status;
using gdaki::WindowHandle;

constexpr std::uint32_t kSmallDepth = 4;

// The first queue to the other rank, or to this rank if it is the only one.
struct Link {
  __device__ Link(const GroupHandle& group, const WindowHandle& window)
      : peer(group.size - 1 - group.rank),
        qp(group.queue(peer)),
        local(window.local()),
        remote(window.remote(peer)) {}
  __device__ std::uint64_t* local_word(unsigned index) const {
    return gdaki::pointer<std::uint64_t>(local) + index;
  }

  std::uint32_t peer;
  gdaki::QueuePair& qp;
  gdaki::LocalAddress local;
  gdaki::RemoteAddress remote;
};

// Whether `call(deadline)` returns kTimedOut, after its deadline and at most 10% late.
template <class Call>
__device__ bool times_out(Call call) {
  constexpr std::uint64_t kTimeoutNs = 50'000;
  const Deadline deadline = Deadline::after_ns(kTimeoutNs);
  if (call(deadline) != Status::kTimedOut) return false;
  const std::uint64_t late_ns = Deadline::after_ns(0).at_ns - deadline.at_ns;
  return late_ns < kTimeoutNs / 10;
}

// The test takes the network link down for the first millisecond. Every call must time out punctually, and
// the queue must work afterwards.
__global__ void time_out_during_outage(GroupHandle group, WindowHandle window) {
  const Link link(group, window);
  gdaki::QueuePair& qp = link.qp;

  // Fill the send queue.
  for (unsigned slot = 0; slot < kSmallDepth; ++slot)
    EXPECT(gdaki::signal(qp, link.remote, 1, Deadline::after_ns(0)) == Status::kOk);
  EXPECT(gdaki::low::poll(qp, 1) == Status::kPending);
  EXPECT(times_out([&](Deadline deadline) { return gdaki::signal(qp, link.remote, 100, deadline); }));
  EXPECT(times_out([&](Deadline deadline) { return gdaki::low::reserve(qp, 1, deadline).status; }));
  EXPECT(times_out([&](Deadline deadline) { return gdaki::flush(qp, deadline); }));
  EXPECT(times_out([&](Deadline deadline) { return gdaki::low::wait(qp, 1, deadline); }));
  EXPECT(times_out([&](Deadline deadline) { return gdaki::wait(link.local_word(0), 1, deadline); }));
  EXPECT(times_out([&](Deadline deadline) { return gdaki::wait(qp, link.local_word(0), 1, deadline); }));

  // Fill the receive queue.
  const gdaki::Receive first = gdaki::post_receive(qp, link.local + 8, 8);
  for (unsigned slot = 1; slot < kSmallDepth; ++slot) gdaki::post_receive(qp, link.local + 8, 8);
  EXPECT(
      times_out([&](Deadline deadline) { return gdaki::post_receive(qp, link.local, 8, deadline).status; }));
  EXPECT(times_out([&](Deadline deadline) { return gdaki::wait(qp, first, deadline).status; }));

  // These calls outlast the outage. The signal that timed out must not have been sent.
  EXPECT(gdaki::signal(qp, link.remote) == Status::kOk);
  EXPECT(gdaki::send(qp, link.local, /*bytes=*/0) == Status::kOk);
  EXPECT(gdaki::flush(qp) == Status::kOk);
  EXPECT(gdaki::wait(qp, first).status == Status::kOk);
  EXPECT(*link.local_word(0) == kSmallDepth + 1);
}

// Reserves a slot and never marks it ready. A later call with a deadline gives up waiting for it, and from
// then on every call on the queue returns kAbandoned.
__global__ void abandon_a_slot(GroupHandle group, WindowHandle window) {
  const Link link(group, window);
  EXPECT(gdaki::low::reserve(link.qp, 1).status == Status::kOk);
  EXPECT(gdaki::signal(link.qp, link.remote, 1, Deadline::after_ns(1000)) == Status::kAbandoned);
  EXPECT(gdaki::signal(link.qp, link.remote) == Status::kAbandoned);
  EXPECT(gdaki::flush(link.qp) == Status::kAbandoned);
}

// An invalid request fails its queue, so each kind of request has its own lane. Here a lane is one of a
// group's parallel queues to the same peer, and not a thread of a warp.
enum Lane : std::uint32_t { kPutLane, kGetLane, kAtomicLane, kSendLane, kHealthyLane, kLaneCount };

// Every transport must report each invalid request with the same status as a NIC.
__global__ void make_invalid_requests(GroupHandle group, WindowHandle window, std::uint64_t window_bytes) {
  const Link link(group, window);
  const auto queue = [&](Lane lane) -> gdaki::QueuePair& { return group.queue(link.peer, lane); };
  const auto send_empty_then_oversized = [&] {
    gdaki::send(queue(kSendLane), link.local, /*bytes=*/0);
    gdaki::send(queue(kSendLane), link.local, /*bytes=*/8);
  };
  const bool is_only_rank = group.size == 1;

  if (group.rank + 1 == group.size) {
    const gdaki::Receive empty = gdaki::post_receive(queue(kSendLane), link.local, /*bytes=*/0);
    const gdaki::Receive too_small = gdaki::post_receive(queue(kSendLane), link.local, /*bytes=*/7);
    if (is_only_rank) send_empty_then_oversized();
    const gdaki::Received received = gdaki::wait(queue(kSendLane), empty);
    EXPECT(received.status == Status::kOk && received.bytes == 0);
    // A rank's queue to itself is both ends at once. It keeps its first error, which is the sender's.
    EXPECT(gdaki::wait(queue(kSendLane), too_small).status ==
           (is_only_rank ? Status::kRemoteInvalidRequest : Status::kLocalLength));
  }
  if (group.rank != 0) return;

  // The put and the get go one byte past the window, and the atomic is misaligned.
  gdaki::put(queue(kPutLane), link.remote + (window_bytes - 7), link.local, 8);
  EXPECT(gdaki::flush(queue(kPutLane)) == Status::kRemoteAccess);
  EXPECT(gdaki::wait(queue(kPutLane), link.local_word(1), 1) == Status::kRemoteAccess);
  gdaki::get(queue(kGetLane), link.local, link.remote + window_bytes, 1);
  EXPECT(gdaki::flush(queue(kGetLane)) == Status::kRemoteAccess);
  gdaki::fetch_add(queue(kAtomicLane), link.remote + 2, std::uint32_t{1}, link.local);
  EXPECT(gdaki::flush(queue(kAtomicLane)) == Status::kRemoteInvalidRequest);
  if (!is_only_rank) send_empty_then_oversized();
  EXPECT(gdaki::flush(queue(kSendLane)) == Status::kRemoteInvalidRequest);

  // Neither a send that is too large nor an empty transfer without addresses fails the queue.
  EXPECT(gdaki::send(queue(kHealthyLane), link.local, gdaki::kMaxMessageBytes + 1) == Status::kTooLarge);
  EXPECT(gdaki::put(queue(kHealthyLane), {}, {}, /*bytes=*/0) == Status::kOk);
  EXPECT(gdaki::get(queue(kHealthyLane), {}, {}, /*bytes=*/0) == Status::kOk);
  EXPECT(gdaki::flush(queue(kHealthyLane)) == Status::kOk);
}

// The queue has the default options: no counters, no receives, and 256 slots.
__global__ void use_missing_features(GroupHandle group, WindowHandle window) {
  const Link link(group, window);
  EXPECT(gdaki::count(link.qp, link.local) == Status::kUnavailable);
  EXPECT(gdaki::wait(link.qp, gdaki::post_receive(link.qp, link.local, 8)).status == Status::kUnavailable);
  EXPECT(gdaki::low::reserve(link.qp, 257).status == Status::kTooLarge);
  gdaki::send(link.qp, link.local, 8);
  EXPECT(gdaki::flush(link.qp) == Status::kRnrRetriesExceeded);
}

// In each round, sends a message of 0 to 7 bytes and receives one of the same size.
__global__ void exchange_messages(GroupHandle group, WindowHandle window, std::uint32_t rounds) {
  const Link link(group, window);
  for (std::uint32_t round = 0; round < rounds; ++round) {
    const std::uint32_t bytes = round % 8;
    const gdaki::Receive receive = gdaki::post_receive(link.qp, link.local + 8, 8);
    EXPECT(gdaki::send(link.qp, link.local, bytes) == Status::kOk);
    const gdaki::Received received = gdaki::wait(link.qp, receive);
    EXPECT(received.status == Status::kOk && received.bytes == bytes);
  }
}

enum class Direction : std::uint8_t { kPut, kGet };

// In the huge transfers, the window starts with the signal, and the data follows at this offset.
constexpr std::uint64_t kDataOffset = 8;

// Two threads run this kernel. The first transfers `bytes` bytes, and the second transfers none.
__global__ void transfer_huge(GroupHandle group, WindowHandle window, std::uint64_t bytes,
                              Direction direction) {
  const Link link(group, window);
  const std::uint64_t thread_bytes = threadIdx.x == 0 ? bytes : 0;
  const gdaki::LocalAddress local = link.local + kDataOffset;
  const gdaki::RemoteAddress remote = link.remote + kDataOffset;
  const Status status = direction == Direction::kPut
                            ? gdaki::put_signal<Scope::kWarp, gdaki::Sharing::kExclusive>(
                                  link.qp, remote, local, thread_bytes, link.remote)
                            : gdaki::get(link.qp, local, remote, thread_bytes);
  EXPECT(status == Status::kOk && gdaki::flush(link.qp) == Status::kOk);
}

// A window has three parts of `bytes` bytes. Each rank puts its first part into the next rank's second part,
// and gets the next rank's first part into its own third part.
__global__ void put_and_get_striped(GroupHandle group, WindowHandle window, std::uint64_t bytes) {
  const std::uint32_t next = (group.rank + 1) % group.size;
  EXPECT(gdaki::put_striped<Scope::kBlock>(group, next, window + bytes, window + 0, bytes) == Status::kOk);
  EXPECT(gdaki::flush<Scope::kBlock>(group, next) == Status::kOk);
  EXPECT(gdaki::get_striped<Scope::kBlock>(group, next, window + 2 * bytes, window + 0, bytes) ==
         Status::kOk);
  EXPECT(gdaki::flush<Scope::kBlock>(group, next) == Status::kOk);
}

__global__ void put_to_destroyed_window(GroupHandle group, WindowHandle window, gdaki::RemoteAddress stale) {
  const Link link(group, window);
  EXPECT(gdaki::put(link.qp, stale, link.local, 8) == Status::kRemoteAccess);
}

namespace {

constexpr std::uint64_t kDefaultWindowBytes = 4096;
constexpr gdaki::QueueOptions kSmallQueue{.depth = kSmallDepth, .receive_depth = kSmallDepth};

// This rank's group and window, on the GPU of its local rank.
struct Fixture {
  static gdaki::Bootstrap bootstrap_and_select_gpu() {
    gdaki::Bootstrap world;
    int gpu_count = 0;
    CHECK(cudaGetDeviceCount(&gpu_count) == cudaSuccess);
    CHECK(cudaSetDevice(static_cast<int>(world.local_rank()) % gpu_count) == cudaSuccess);
    return world;
  }
  explicit Fixture(const gdaki::GroupOptions& options, std::size_t window_bytes = kDefaultWindowBytes)
      : group(world, gdaki::Location::kGpu, options), window(group, window_bytes) {}

  // Runs one block between two barriers. A rank that passes 0 threads only takes part in the barriers.
  template <class... Arguments>
  void run(void (*kernel)(GroupHandle, WindowHandle, Arguments...), unsigned threads,
           Arguments... arguments) const {
    world.barrier();
    if (threads > 0) kernel<<<1, threads>>>(group.handle(), window.handle(), arguments...);
    CHECK(cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess);
    world.barrier();
  }

  gdaki::Bootstrap world = bootstrap_and_select_gpu();
  gdaki::Group group;
  gdaki::Window window;
};

void deadlines() {
  const Fixture fixture({.queue = kSmallQueue, .connect = {.ack_timeout = 6}});  // 4.096 us * 2^6
  fixture.run(time_out_during_outage, /*threads=*/1);
}

void abandoned_slot() {
  const Fixture fixture({});
  fixture.run(abandon_a_slot, /*threads=*/1);
}

void invalid_requests() {
  const Fixture fixture({.queues_per_rail = kLaneCount, .queue = kSmallQueue});
  fixture.run(make_invalid_requests, /*threads=*/1, kDefaultWindowBytes);
}

void missing_features() {
  const Fixture fixture({.connect = {.rnr_retry = 2}});
  fixture.run(use_missing_features, /*threads=*/fixture.world.rank() == 0 ? 1 : 0);
}

void receive_index_wrap() {
  constexpr std::uint32_t kRounds = 66'000;  // This is more than a 16-bit index can count.
  const Fixture fixture({.queue = kSmallQueue});
  fixture.run(exchange_messages, /*threads=*/1, kRounds);
}

// Rank 0 transfers a little more than 2 GiB. Markers at both ends of every 1 GiB chunk show where each chunk
// landed.
void huge_transfer(Direction direction) {
  constexpr std::uint64_t kGiB = gdaki::kMaxMessageBytes;
  constexpr std::uint64_t kBytes = 2 * kGiB + 4096;
  constexpr std::array kMarkerOffsets{std::uint64_t{0}, kGiB - 8, kGiB, 2 * kGiB - 8, 2 * kGiB, kBytes - 8};
  constexpr std::uint64_t kGuardOffset =
      kDataOffset + kBytes;  // The word after the data, which must not be copied.
  const Fixture fixture({.queue = {.depth = 2}}, kGuardOffset + 8);
  const auto write_word = [&](std::uint64_t offset, std::uint64_t value) {
    fixture.window.write(offset, &value, sizeof value);
  };
  const auto read_word = [&](std::uint64_t offset) {
    std::uint64_t value = 0;
    fixture.window.read(offset, &value, sizeof value);
    return value;
  };

  const bool is_initiator = fixture.world.rank() == 0;
  const bool is_source = is_initiator == (direction == Direction::kPut);
  if (is_source) {
    for (const std::uint64_t offset : kMarkerOffsets) write_word(kDataOffset + offset, ~offset);
    write_word(kGuardOffset, kBytes);
  }
  fixture.run(transfer_huge, /*threads=*/is_initiator ? 2 : 0, kBytes, direction);
  for (const std::uint64_t offset : kMarkerOffsets) CHECK(read_word(kDataOffset + offset) == ~offset);
  if (is_source) return;
  CHECK(read_word(kGuardOffset) == 0);
  const std::uint64_t expected_signals = direction == Direction::kPut ? 2 : 0;
  CHECK(read_word(0) == expected_signals);
}

// Transfers data to and from the next rank over all rails, and prints which transport reaches each rank. The
// environment variable BYTES gives the size.
void ring() {
  const char* bytes_text = std::getenv("BYTES");
  const std::uint64_t bytes = bytes_text != nullptr ? std::strtoull(bytes_text, nullptr, 10) : 300'007;
  const Fixture fixture({.rails = 8, .queues_per_rail = 2}, 3 * bytes);
  const std::uint32_t rank = fixture.world.rank();
  const std::uint32_t size = fixture.world.size();
  const auto pattern_of = [&](std::uint32_t owner) {
    std::vector<std::uint8_t> values(bytes);
    for (std::size_t index = 0; index < bytes; ++index)
      values[index] = static_cast<std::uint8_t>((index + owner) % 251);
    return values;
  };
  fixture.window.write(0, pattern_of(rank).data(), bytes);
  fixture.run(put_and_get_striped, /*threads=*/96, bytes);

  std::vector<std::uint8_t> received(bytes);
  fixture.window.read(bytes, received.data(), bytes);
  CHECK(received == pattern_of((rank + size - 1) % size));
  fixture.window.read(2 * bytes, received.data(), bytes);
  CHECK(received == pattern_of((rank + 1) % size));
  for (std::uint32_t peer = 0; peer < size; ++peer)
    std::printf("%u to %u: %s\n", rank, peer, fixture.group.explain(peer).c_str());
}

// A destroyed window must free its entry in the group's table of 64 windows, and its memory must become
// inaccessible. Finally the case prints the error for one window too many.
void many_windows() {
  const Fixture fixture({});
  gdaki::RemoteAddress stale{};
  for (int round = 0; round < 100; ++round) {
    const gdaki::Window temporary(fixture.group, 64);
    stale.address = reinterpret_cast<std::uintptr_t>(temporary.data());
  }
  fixture.run(put_to_destroyed_window, /*threads=*/1, stale);
  try {
    std::vector<gdaki::Window> windows;
    while (windows.size() < 64) windows.emplace_back(fixture.group, /*bytes=*/0);
  } catch (const gdaki::Error& error) {
    std::puts(error.what());
  }
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"deadlines", deadlines},
                   {"abandoned_slot", abandoned_slot},
                   {"invalid_requests", invalid_requests},
                   {"missing_features", missing_features},
                   {"receive_index_wrap", receive_index_wrap},
                   {"huge_put", [] { huge_transfer(Direction::kPut); }},
                   {"huge_get", [] { huge_transfer(Direction::kGet); }},
                   {"ring", ring},
                   {"many_windows", many_windows}});
}
