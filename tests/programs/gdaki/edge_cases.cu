// gdaki from kernels at its edges: deadlines, refusals, huge messages, rails and transports.
#include <cstring>

#include "core/gdaki.hpp"
#include "device/gdaki.hpp"
#include "tests/programs/cuda/gpu_array.cuh"

// Ends the kernel, and the test with it, at this line.
#define EXPECT(condition) ((condition) ? void() : __trap())

namespace verbatim::test {

using gdaki::Deadline;
using gdaki::GroupHandle;
using gdaki::Scope;
using gdaki::Status;
using gdaki::WindowHandle;

// The other rank, or the only one.
struct Link {
  __device__ Link(const GroupHandle& group, const WindowHandle& window)
      : peer(group.size - 1 - group.rank),
        qp(group.queue(peer)),
        here(window.local()),
        there(window.remote(peer)) {}
  __device__ std::uint64_t* word(unsigned index) const { return gdaki::pointer<std::uint64_t>(here) + index; }

  std::uint32_t peer;
  gdaki::QueuePair& qp;
  gdaki::LocalAddress here;
  gdaki::RemoteAddress there;
};

template <class Wait>
__device__ bool times_out(Wait wait) {
  constexpr std::uint64_t kTime = 50'000;
  const Deadline deadline = Deadline::after_ns(kTime);
  return wait(deadline) == Status::kTimedOut && Deadline::after_ns(0).at_ns - deadline.at_ns < kTime / 10;
}

// The link is down for the first millisecond. Every wait gives up in time, and the queue works afterwards.
__global__ void outlast_an_outage(GroupHandle group, WindowHandle window) {
  const Link link(group, window);
  gdaki::QueuePair& qp = link.qp;
  for (unsigned slot = 0; slot < 4; ++slot)
    EXPECT(gdaki::signal(qp, link.there, 1, Deadline::after_ns(0)) == Status::kOk);
  EXPECT(gdaki::low::poll(qp, 1) == Status::kPending);
  EXPECT(times_out([&](Deadline limit) { return gdaki::signal(qp, link.there, 100, limit); }));
  EXPECT(times_out([&](Deadline limit) { return gdaki::low::reserve(qp, 1, limit).status; }));
  EXPECT(times_out([&](Deadline limit) { return gdaki::flush(qp, limit); }));
  EXPECT(times_out([&](Deadline limit) { return gdaki::low::wait(qp, 1, limit); }));
  EXPECT(times_out([&](Deadline limit) { return gdaki::wait(link.word(0), 1, limit); }));
  EXPECT(times_out([&](Deadline limit) { return gdaki::wait(qp, link.word(0), 1, limit); }));
  const gdaki::Receive first = gdaki::post_receive(qp, link.here + 8, 8);
  for (unsigned slot = 1; slot < 4; ++slot) gdaki::post_receive(qp, link.here + 8, 8);
  EXPECT(times_out([&](Deadline limit) { return gdaki::post_receive(qp, link.here, 8, limit).status; }));
  EXPECT(times_out([&](Deadline limit) { return gdaki::wait(qp, first, limit).status; }));

  EXPECT(gdaki::signal(qp, link.there) == Status::kOk && gdaki::send(qp, link.here, 0) == Status::kOk);
  EXPECT(gdaki::flush(qp) == Status::kOk && gdaki::wait(qp, first).status == Status::kOk &&
         *link.word(0) == 5);
}

__global__ void sit_on_a_slot(GroupHandle group, WindowHandle window) {
  const Link link(group, window);
  EXPECT(gdaki::low::reserve(link.qp, 1).status == Status::kOk);
  EXPECT(gdaki::signal(link.qp, link.there, 1, Deadline::after_ns(1000)) == Status::kAbandoned);
  EXPECT(gdaki::signal(link.qp, link.there) == Status::kAbandoned &&
         gdaki::flush(link.qp) == Status::kAbandoned);
}

// Each lane of the group takes one mistake, and every transport must answer as the NIC does.
__global__ void make_mistakes(GroupHandle group, WindowHandle window, std::uint64_t size) {
  const Link link(group, window);
  const auto lane = [&](std::uint32_t number) -> gdaki::QueuePair& { return group.queue(link.peer, number); };
  if (group.rank + 1 == group.size) {
    const gdaki::Receive empty = gdaki::post_receive(lane(3), link.here, 0);
    const gdaki::Receive small = gdaki::post_receive(lane(3), link.here, 7);
    if (group.size == 1) gdaki::send(lane(3), link.here, 0), gdaki::send(lane(3), link.here, 8);
    const gdaki::Received nothing = gdaki::wait(lane(3), empty);
    EXPECT(nothing.status == Status::kOk && nothing.bytes == 0);
    // A queue to oneself is both ends, and keeps the first error that it has recorded: the sender's.
    EXPECT(gdaki::wait(lane(3), small).status ==
           (group.size == 1 ? Status::kRemoteInvalidRequest : Status::kLocalLength));
  }
  if (group.rank != 0) return;
  gdaki::put(lane(0), link.there + (size - 7), link.here, 8);
  EXPECT(gdaki::flush(lane(0)) == Status::kRemoteAccess);
  EXPECT(gdaki::wait(lane(0), link.word(1), 1) == Status::kRemoteAccess);
  gdaki::get(lane(1), link.here, link.there + size, 1);
  EXPECT(gdaki::flush(lane(1)) == Status::kRemoteAccess);
  gdaki::fetch_add(lane(2), link.there + 2, std::uint32_t{1}, link.here);
  EXPECT(gdaki::flush(lane(2)) == Status::kRemoteInvalidRequest);
  if (group.size > 1) gdaki::send(lane(3), link.here, 0), gdaki::send(lane(3), link.here, 8);
  EXPECT(gdaki::flush(lane(3)) == Status::kRemoteInvalidRequest);

  EXPECT(gdaki::send(lane(4), link.here, gdaki::kLargestMessage + 1) == Status::kTooLarge);
  EXPECT(gdaki::put(lane(4), {}, {}, 0) == Status::kOk && gdaki::get(lane(4), {}, {}, 0) == Status::kOk);
  EXPECT(gdaki::flush(lane(4)) == Status::kOk);
}

__global__ void ask_for_what_is_missing(GroupHandle group, WindowHandle window) {
  const Link link(group, window);
  EXPECT(gdaki::count(link.qp, link.here) == Status::kUnavailable);
  EXPECT(gdaki::wait(link.qp, gdaki::post_receive(link.qp, link.here, 8)).status == Status::kUnavailable);
  EXPECT(gdaki::low::reserve(link.qp, 257).status == Status::kTooLarge);
  gdaki::send(link.qp, link.here, 8);
  EXPECT(gdaki::flush(link.qp) == Status::kRnrRetriesExceeded);
}

// More messages than a 16-bit index counts.
__global__ void exchange_many(GroupHandle group, WindowHandle window, std::uint32_t rounds) {
  const Link link(group, window);
  for (std::uint32_t round = 0; round < rounds; ++round) {
    const gdaki::Receive receive = gdaki::post_receive(link.qp, link.here + 8, 8);
    EXPECT(gdaki::send(link.qp, link.here, round % 8) == Status::kOk);
    const gdaki::Received received = gdaki::wait(link.qp, receive);
    EXPECT(received.status == Status::kOk && received.bytes == round % 8);
  }
}

__global__ void move_huge(GroupHandle group, WindowHandle window, std::uint64_t bytes, bool puts) {
  const Link link(group, window);
  // The second thread's is small.
  const std::uint64_t mine = threadIdx.x == 0 ? bytes : 0;
  const Status status = puts ? gdaki::put_signal<Scope::kWarp, gdaki::Sharing::kExclusive>(
                                   link.qp, link.there + 8, link.here + 8, mine, link.there)
                             : gdaki::get(link.qp, link.here + 8, link.there + 8, mine);
  EXPECT(status == Status::kOk && gdaki::flush(link.qp) == Status::kOk);
}

// Each rank puts the first third of its window to the next rank, and gets that rank's.
__global__ void pass_round(GroupHandle group, WindowHandle window, std::uint64_t bytes) {
  const std::uint32_t next = (group.rank + 1) % group.size;
  EXPECT(gdaki::put_striped<Scope::kBlock>(group, next, window + bytes, window + 0, bytes) == Status::kOk);
  EXPECT(gdaki::flush<Scope::kBlock>(group, next) == Status::kOk);
  EXPECT(gdaki::get_striped<Scope::kBlock>(group, next, window + 2 * bytes, window + 0, bytes) ==
         Status::kOk);
  EXPECT(gdaki::flush<Scope::kBlock>(group, next) == Status::kOk);
}

namespace {

struct Ranks {
  static gdaki::Bootstrap join() {
    gdaki::Bootstrap world;
    int gpus = 0;
    CHECK(cudaGetDeviceCount(&gpus) == cudaSuccess);
    CHECK(cudaSetDevice(static_cast<int>(world.local_rank()) % gpus) == cudaSuccess);
    return world;
  }
  explicit Ranks(const gdaki::GroupOptions& options, std::size_t bytes = 4096)
      : group(world, gdaki::Location::kGpu, options), window(group, bytes) {}

  template <class... Arguments>
  void run(void (*kernel)(GroupHandle, WindowHandle, Arguments...), unsigned threads,
           Arguments... arguments) const {
    world.barrier();
    if (threads > 0) kernel<<<1, threads>>>(group.handle(), window.handle(), arguments...);
    CHECK(cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess);
    world.barrier();
  }

  gdaki::Bootstrap world = join();
  gdaki::Group group;
  gdaki::Window window;
};

// Marks at the ends, and on both sides of each GiB, show where every piece went.
void huge(bool puts) {
  constexpr std::uint64_t kGiB = gdaki::kLargestMessage;
  constexpr std::uint64_t kBytes = 2 * kGiB + 4096;
  constexpr std::array kMarks{std::uint64_t{0}, kGiB - 8, kGiB, 2 * kGiB - 8, 2 * kGiB, kBytes - 8};
  const Ranks ranks({.queue = {.depth = 2}}, kBytes + 16);
  const bool is_source = (ranks.world.rank() == 0) == puts;
  for (const std::uint64_t at : kMarks) {
    const std::uint64_t mark = ~at;
    if (is_source) ranks.window.write(8 + at, &mark, 8);
  }
  if (is_source) ranks.window.write(8 + kBytes, &kBytes, 8);
  ranks.run(move_huge, ranks.world.rank() == 0 ? 2 : 0, kBytes, puts);
  const auto word = [&](std::uint64_t at) {
    std::uint64_t value = 0;
    ranks.window.read(at, &value, 8);
    return value;
  };
  for (const std::uint64_t at : kMarks) CHECK(word(8 + at) == ~at);
  CHECK(is_source || (word(8 + kBytes) == 0 && word(0) == (puts ? 2 : 0)));
}

void ring() {
  const char* size = std::getenv("BYTES");
  const std::uint64_t bytes = size != nullptr ? std::strtoull(size, nullptr, 10) : 300'007;
  const Ranks ranks({.rails = 8, .queues_per_rail = 2}, 3 * bytes);
  const auto pattern = [&](std::uint32_t rank) {
    std::vector<std::uint8_t> values(bytes);
    for (std::size_t at = 0; at < bytes; ++at)
      values[at] = static_cast<std::uint8_t>((at + rank % ranks.world.size()) % 251);
    return values;
  };
  const std::uint32_t rank = ranks.world.rank();
  ranks.window.write(0, pattern(rank).data(), bytes);
  ranks.run(pass_round, 96, bytes);
  std::vector<std::uint8_t> landed(bytes);
  ranks.window.read(bytes, landed.data(), bytes);
  CHECK(landed == pattern(rank + ranks.world.size() - 1));
  ranks.window.read(2 * bytes, landed.data(), bytes);
  CHECK(landed == pattern(rank + 1));
  for (std::uint32_t peer = 0; peer < ranks.world.size(); ++peer)
    std::printf("%u to %u: %s\n", rank, peer, ranks.group.explain(peer).c_str());
}

// The slot of a window that has gone is used again, and its memory is out of reach.
__global__ void reach_for(GroupHandle group, WindowHandle window, gdaki::RemoteAddress gone) {
  const Link link(group, window);
  EXPECT(gdaki::put(link.qp, gone, link.here, 8) == Status::kRemoteAccess);
}

void windows() {
  const Ranks ranks({});
  gdaki::RemoteAddress gone{};
  for (int turn = 0; turn < 100; ++turn) {
    const gdaki::Window passing(ranks.group, 64);
    gone.address = reinterpret_cast<std::uintptr_t>(passing.data());
  }
  ranks.run(reach_for, 1, gone);
  try {
    for (std::vector<gdaki::Window> many; many.size() < 64;) many.emplace_back(ranks.group, 0);
  } catch (const gdaki::Error& error) {
    std::puts(error.what());
  }
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(
      argc, argv,
      {{"deadlines",
        [] {
          Ranks({.queue = {4, 4}, .connect = {.ack_timeout = 6}}).run(outlast_an_outage, 1);
        }},
       {"abandoned", [] { Ranks({}).run(sit_on_a_slot, 1); }},
       {"mistakes",
        [] {
          Ranks({.queues_per_rail = 5, .queue = {4, 4}}).run(make_mistakes, 1, std::uint64_t{4096});
        }},
       {"missing",
        [] {
          const Ranks ranks({.connect = {.rnr_retry = 2}});
          ranks.run(ask_for_what_is_missing, ranks.world.rank() == 0 ? 1 : 0);
        }},
       {"receive_wrap",
        [] {
          Ranks({.queue = {4, 4}}).run(exchange_many, 1, std::uint32_t{66'000});
        }},
       {"huge_put", [] { huge(true); }},
       {"huge_get", [] { huge(false); }},
       {"ring", ring},
       {"windows", windows}});
}
