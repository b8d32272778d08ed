// Cases in which host threads drive gdaki's queues. Most of them run as two ranks.
#include <atomic>
#include <csignal>
#include <thread>

#include "tests/programs/gdaki/matrix.hpp"
#include "tests/programs/gdaki/pair.hpp"

namespace verbatim::test {
namespace {

using gdaki::Location;
using gdaki::Status;

static_assert(!std::is_convertible_v<gdaki::LocalAddress, gdaki::RemoteAddress> &&
              !std::is_convertible_v<gdaki::RemoteAddress, gdaki::LocalAddress>);

// All threads of the sender share the queue.
void transfer_words(unsigned thread_count, std::uint64_t word_count, std::uint32_t depth) {
  Pair pair(Location::kHost, word_count, depth);
  if (pair.is_sender()) {
    std::vector<std::jthread> threads;
    threads.reserve(thread_count);
    for (unsigned worker = 0; worker < thread_count; ++worker) {
      threads.emplace_back([&, worker] {
        CHECK(send_words(*pair.queue.handle(), pair.words(), pair.buffer.local(), pair.remote, word_count,
                         worker, thread_count) == Status::kOk);
      });
    }
  } else {
    gdaki::wait(pair.words(), word_count);
    pair.check_received();
  }
  pair.world.barrier();
}

void one_thread() { transfer_words(/*thread_count=*/1, /*word_count=*/100, /*depth=*/8); }
void shared_queue() { transfer_words(/*thread_count=*/4, /*word_count=*/2000, /*depth=*/16); }

// Runs every operation from one thread that owns the queue, and from three threads that share it.
void matrix() {
  constexpr std::uint32_t kThreads = 3;
  const auto run_alone = [](const Job& job) {
    Worker<Scope::kThread, Sharing::kExclusive, gdaki::Forever>(job, {}).run(/*worker=*/0,
                                                                             /*worker_count=*/1);
  };
  const auto run_shared = [](const Job& job) {
    const auto work = [&](std::uint32_t worker) {
      Worker<Scope::kThread, Sharing::kGpu, gdaki::Forever>(job, {}).run(worker, kThreads);
    };
    const std::array<std::jthread, kThreads> threads{std::jthread(work, 0), std::jthread(work, 1),
                                                     std::jthread(work, 2)};
  };
  const gdaki::Bootstrap world;
  for (const auto doorbell : {gdaki::Doorbell::kDirect, gdaki::Doorbell::kBlueFlame}) {
    const MatrixFixture fixture(
        world, Location::kHost,
        {.queue = {.depth = 8, .receive_depth = 4, .counters = true, .doorbell = doorbell}});
    for (std::size_t index = 0; index < kOperationNames.size(); ++index) {
      current_step = kOperationNames.at(index);
      fixture.run_and_verify(static_cast<Operation>(index), /*worker_count=*/1, run_alone);
      fixture.run_and_verify(static_cast<Operation>(index), kThreads, run_shared);
    }
  }
}

Pair make_one_word_pair() { return {Location::kHost, /*word_count=*/1, /*depth=*/4}; }

Status send_one_word(const Pair& pair) {
  return send_words(*pair.queue.handle(), pair.words(), pair.buffer.local(), pair.remote, /*word_count=*/1,
                    /*worker=*/0, /*worker_count=*/1);
}

// The receiver waits for a signal that nobody sends.
void never_signalled() {
  const Pair pair = make_one_word_pair();
  if (!pair.is_sender()) gdaki::wait(pair.words(), 1);
  pair.world.barrier();
}

// The receiver is killed while the sender waits at a barrier.
void killed() {
  const Pair pair = make_one_word_pair();
  if (!pair.is_sender()) std::raise(SIGKILL);
  pair.world.barrier();
}

// The receiver destroys its queue before the sender sends.
void peer_gone() {
  Pair pair = make_one_word_pair();
  if (!pair.is_sender()) pair.queue = gdaki::Queue(pair.device, Location::kHost);
  pair.world.barrier();
  if (pair.is_sender()) CHECK(send_one_word(pair) == Status::kRetriesExceeded);
  pair.world.barrier();
}

// The sender exits without waiting for its completion. On hardware the put still arrives.
void exit_without_flush() {
  const Pair pair = make_one_word_pair();
  if (pair.is_sender()) {
    gdaki::put_signal(*pair.queue.handle(), pair.remote + kWordBytes, pair.buffer.local() + kWordBytes,
                      kWordBytes, pair.remote);
  } else {
    gdaki::wait(pair.words(), 1);
  }
}

// The receiver spins without yielding, so the simulator cannot tell that it is waiting.
void unseen_spin() {
  const Pair pair = make_one_word_pair();
  if (pair.is_sender()) {
    CHECK(send_one_word(pair) == Status::kOk);
  } else {
    while (__atomic_load_n(pair.words(), __ATOMIC_ACQUIRE) == 0) {
    }
    pair.check_received();
  }
  pair.world.barrier();
}

// Two threads take turns to advance a counter in ordinary memory. One thread waits by yielding. The main
// thread waits first by spinning and then by sleeping. The simulator holds a thread that yields, and must
// release it although the hardware does nothing.
void handshake() {
  const gdaki::Device device;
  std::atomic<int> step = 0;
  const std::jthread yielding_thread([&] {
    for (const int awaited_step : {1, 3}) {
      while (step != awaited_step) sched_yield();
      ++step;
    }
  });
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  step = 1;
  while (step != 2) {
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  step = 3;
  while (step != 4) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

// Makes invalid requests between two queues of one process. The case also runs on Linux's software RDMA
// drivers. Where drivers disagree on the status, it only checks that the request fails.
void invalid_requests() {
  constexpr std::size_t kBufferBytes = 64;
  constexpr std::size_t kReceiveOffset = 32;
  const gdaki::Device device;
  const gdaki::Buffer buffer(device, Location::kHost, kBufferBytes);
  const gdaki::LocalAddress local = buffer.local();
  const gdaki::RemoteAddress remote = buffer.remote();
  gdaki::QueuePair* peer = nullptr;
  // Runs `action` on a new connection, and returns the status of a flush.
  const auto status_after = [&](const auto& action) {
    gdaki::Queue sender(device, Location::kHost);
    gdaki::Queue receiver(device, Location::kHost, {.receive_depth = 4});
    sender.connect(receiver.endpoint());
    receiver.connect(sender.endpoint());
    peer = receiver.handle();
    action(*sender.handle());
    return gdaki::flush(*sender.handle());
  };

  const auto signal_past_the_end = [&](auto& qp) { gdaki::signal(qp, remote + kBufferBytes); };
  CHECK(status_after(signal_past_the_end) == Status::kRemoteAccess);

  const auto signal_misaligned = [&](auto& qp) { gdaki::signal(qp, remote + 4); };
  CHECK(status_after(signal_misaligned) != Status::kOk);

  const auto put_from_past_the_end = [&](auto& qp) { gdaki::put(qp, remote, local + (kBufferBytes - 4), 8); };
  CHECK(status_after(put_from_past_the_end) != Status::kOk);

  const auto put_to_past_the_end = [&](auto& qp) { gdaki::put(qp, remote + (kBufferBytes - 4), local, 8); };
  const bool is_soft_iwarp = device.name().starts_with("siw");
  CHECK(status_after(put_to_past_the_end) ==
        (is_soft_iwarp ? Status::kRetriesExceeded : Status::kRemoteAccess));

  const auto send_more_than_fits = [&](auto& qp) {
    gdaki::post_receive(*peer, local + kReceiveOffset, 8);
    gdaki::send(qp, local, 16);
  };
  CHECK(status_after(send_more_than_fits) != Status::kOk);

  // This one is valid: a send must wait for a late receive.
  const auto send_before_the_receive = [&](auto& qp) {
    buffer.data<char>()[0] = 'x';
    gdaki::send(qp, local, 1);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    CHECK(gdaki::wait(*peer, gdaki::post_receive(*peer, local + kReceiveOffset, 8)).bytes == 1);
    CHECK(buffer.data<char>()[kReceiveOffset] == 'x');
  };
  CHECK(status_after(send_before_the_receive) == Status::kOk);
}

// Passes invalid arguments to the control path, which must throw each time.
void control_path_misuse() {
  const gdaki::Device device;
  const auto throws = [](auto action) {
    try {
      action();
    } catch (const gdaki::Error& error) {
      std::puts(error.what());
      return true;
    }
    return false;
  };
  std::uint64_t word = 0;
  CHECK(throws([] { gdaki::Device("mlx5_7"); }));
  CHECK(throws([&] { gdaki::Queue(device, Location::kHost, {.depth = 100}); }));
  CHECK(throws([&] { gdaki::Registration(device, nullptr, 4096); }));
  CHECK(throws(
      [&] { gdaki::Buffer(device, Location::kHost, sizeof word).read(/*offset=*/1, &word, sizeof word); }));
  CHECK(throws([&] { gdaki::Queue(device, Location::kHost, {.receive_depth = 2}); }));
  CHECK(throws([&] { gdaki::Queue(device, Location::kHost, {.doorbell = gdaki::Doorbell::kProxy}); }));
  const gdaki::Bootstrap single_rank(/*rank=*/0, /*size=*/1, /*address=*/"", /*port=*/0);
  CHECK(throws([&] { gdaki::Group(single_rank, Location::kHost, {.rails = 0}); }));
  CHECK(throws([] { gdaki::Partition(1000); }));
  gdaki::Queue queue(device, Location::kHost);
  CHECK(throws([&] { queue.connect({.gid = {}, .qp = 1, .mtu = 4096}); }));
  queue.connect(queue.endpoint());
  CHECK(throws([&] { queue.connect(queue.endpoint()); }));

  // Here each Device is destroyed before the queue that was made from it, which must be harmless.
  for (int round = 0; round < 2; ++round) queue = gdaki::Queue(gdaki::Device(), Location::kHost);
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"one_thread", one_thread},
                   {"shared_queue", shared_queue},
                   {"never_signalled", never_signalled},
                   {"matrix", matrix},
                   {"killed", killed},
                   {"handshake", handshake},
                   {"exit_without_flush", exit_without_flush},
                   {"peer_gone", peer_gone},
                   {"unseen_spin", unseen_spin},
                   {"invalid_requests", invalid_requests},
                   {"control_path_misuse", control_path_misuse}});
}
