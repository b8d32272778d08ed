// gdaki from host threads, as two ranks.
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

void share(unsigned workers, std::uint64_t count, std::uint32_t depth) {
  Pair pair(Location::kHost, count, depth);
  if (pair.sends()) {
    std::vector<std::jthread> threads;
    threads.reserve(workers);
    for (unsigned worker = 0; worker < workers; ++worker) {
      threads.emplace_back([&, worker] {
        CHECK(send_words(*pair.queue.handle(), pair.words(), pair.buffer.local(), pair.remote, count, worker,
                         workers) == Status::kOk);
      });
    }
  } else {
    gdaki::wait(pair.words(), count);
    pair.check_received();
  }
  pair.world.barrier();
}

void matrix() {
  const gdaki::Bootstrap world;
  for (const auto doorbell : {gdaki::Doorbell::kDirect, gdaki::Doorbell::kBlueFlame}) {
    const Table table(world, Location::kHost, {.queue = {8, 4, true, doorbell}});
    for (std::size_t index = 0; index < kOperationNames.size(); ++index) {
      current_step = kOperationNames.at(index);
      table.play(static_cast<Operation>(index), 1, [](const Job& job) {
        Worker<Scope::kThread, Sharing::kExclusive, gdaki::Forever>(job, {}).run(0, 1);
      });
      table.play(static_cast<Operation>(index), 3, [](const Job& job) {
        const auto work = [&](std::uint32_t worker) {
          Worker<Scope::kThread, Sharing::kGpu, gdaki::Forever>(job, {}).run(worker, 3);
        };
        const std::array threads{std::jthread(work, 0), std::jthread(work, 1), std::jthread(work, 2)};
      });
    }
  }
}

void never_signalled() {
  Pair pair(Location::kHost, 1, 4);
  if (!pair.sends()) gdaki::wait(pair.words(), 1);
  pair.world.barrier();
}

void killed() {
  Pair pair(Location::kHost, 1, 4);
  if (!pair.sends()) std::raise(SIGKILL);
  pair.world.barrier();
}

void peer_gone() {
  Pair pair(Location::kHost, 1, 4);
  if (!pair.sends()) pair.queue = gdaki::Queue(pair.device, Location::kHost);
  pair.world.barrier();
  if (pair.sends()) {
    CHECK(send_words(*pair.queue.handle(), pair.words(), pair.buffer.local(), pair.remote, 1, 0, 1) ==
          Status::kRetriesExceeded);
  }
  pair.world.barrier();
}

// The sender closes without waiting for its completion, which hardware forgives.
void hasty_exit() {
  const Pair pair(Location::kHost, 1, 4);
  if (pair.sends()) {
    gdaki::put_signal(*pair.queue.handle(), pair.remote + 8, pair.buffer.local() + 8, 8, pair.remote);
  } else {
    gdaki::wait(pair.words(), 1);
  }
}

// The receiver spins where the simulator cannot see it.
void unseen_spin() {
  Pair pair(Location::kHost, 1, 4);
  if (pair.sends()) {
    CHECK(send_words(*pair.queue.handle(), pair.words(), pair.buffer.local(), pair.remote, 1, 0, 1) ==
          Status::kOk);
  } else {
    while (__atomic_load_n(pair.words(), __ATOMIC_ACQUIRE) == 0) {
    }
    pair.check_received();
  }
  pair.world.barrier();
}

// Threads hand a turn to and fro in plain memory. One yields, while the other first spins and then sleeps.
void handshake() {
  const gdaki::Device device;
  std::atomic<int> turn = 0;
  const std::jthread yielder([&] {
    for (const int mine : {1, 3}) {
      while (turn != mine) sched_yield();
      ++turn;
    }
  });
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  for (turn = 1; turn != 2;) {
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  for (turn = 3; turn != 4;) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

// Between two queues of one process. Drivers agree only on some of the statuses.
void mistakes() {
  const gdaki::Device device;
  const gdaki::Buffer buffer(device, Location::kHost, 64);
  const gdaki::LocalAddress local = buffer.local();
  const gdaki::RemoteAddress remote = buffer.remote();
  gdaki::QueuePair* peer = nullptr;
  const auto outcome = [&](const auto& action) {
    gdaki::Queue queue(device, Location::kHost);
    gdaki::Queue other(device, Location::kHost, {.receive_depth = 4});
    queue.connect(other.endpoint());
    other.connect(queue.endpoint());
    peer = other.handle();
    action(*queue.handle());
    return gdaki::flush(*queue.handle());
  };
  CHECK(outcome([&](auto& qp) { gdaki::signal(qp, remote + 64); }) == Status::kRemoteAccess);
  CHECK(outcome([&](auto& qp) { gdaki::signal(qp, remote + 4); }) != Status::kOk);
  CHECK(outcome([&](auto& qp) { gdaki::put(qp, remote, local + 60, 8); }) != Status::kOk);
  CHECK(outcome([&](auto& qp) { gdaki::put(qp, remote + 60, local, 8); }) ==
        (device.name().starts_with("siw") ? Status::kRetriesExceeded : Status::kRemoteAccess));
  CHECK(outcome([&](auto& qp) {
          gdaki::post_receive(*peer, local + 32, 8);
          gdaki::send(qp, local, 16);
        }) != Status::kOk);
  CHECK(outcome([&](auto& qp) {
          buffer.data<char>()[0] = 'x';
          gdaki::send(qp, local, 1);
          std::this_thread::sleep_for(std::chrono::milliseconds(50));
          CHECK(gdaki::wait(*peer, gdaki::post_receive(*peer, local + 32, 8)).bytes == 1);
          CHECK(buffer.data<char>()[32] == 'x');
        }) == Status::kOk);
}

void misuse() {
  const gdaki::Device device;
  const auto refused = [](auto action) {
    try {
      action();
    } catch (const gdaki::Error& error) {
      std::puts(error.what());
      return true;
    }
    return false;
  };
  std::uint64_t word = 0;
  CHECK(refused([] { gdaki::Device("mlx5_7"); }));
  CHECK(refused([&] { gdaki::Queue(device, Location::kHost, {.depth = 100}); }));
  CHECK(refused([&] { gdaki::Registration(device, nullptr, 4096); }));
  CHECK(refused([&] { gdaki::Buffer(device, Location::kHost, 8).read(1, &word, 8); }));
  CHECK(refused([&] { gdaki::Queue(device, Location::kHost, {.receive_depth = 2}); }));
  CHECK(refused([&] { gdaki::Queue(device, Location::kHost, {.doorbell = gdaki::Doorbell::kProxy}); }));
  CHECK(refused([] { gdaki::Group(gdaki::Bootstrap(0, 1, "", 0), Location::kHost, {.rails = 0}); }));
  CHECK(refused([] { gdaki::Partition(1000); }));
  gdaki::Queue queue(device, Location::kHost);
  CHECK(refused([&] { queue.connect({{}, 1, 4096}); }));
  queue.connect(queue.endpoint());
  CHECK(refused([&] { queue.connect(queue.endpoint()); }));

  // Each assignment drops the last owner of a device while its objects still exist.
  for (int turn = 0; turn < 2; ++turn) queue = gdaki::Queue(gdaki::Device(), Location::kHost);
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"one_thread", [] { share(1, 100, 8); }},
                   {"shared_queue", [] { share(4, 2000, 16); }},
                   {"never_signalled", never_signalled},
                   {"matrix", matrix},
                   {"killed", killed},
                   {"handshake", handshake},
                   {"hasty_exit", hasty_exit},
                   {"peer_gone", peer_gone},
                   {"unseen_spin", unseen_spin},
                   {"mistakes", mistakes},
                   {"misuse", misuse}});
}
