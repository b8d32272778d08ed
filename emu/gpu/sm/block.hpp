#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "emu/gpu/scheduling/launch.hpp"
#include "emu/gpu/sm/warp.hpp"

namespace verbatim::gpu {

// A resident thread block: its warps, shared memory and barriers.
class Block {
 public:
  static constexpr std::uint32_t kBarriers = 16;
  struct Arrival {
    std::uint32_t barrier;
    std::uint32_t threads;  // that take part; 0 for all
    bool waits;
    bool predicate;
  };

  Block(Launch& launch, std::uint64_t index, std::uint32_t multiprocessor);

  Launch& launch() const { return launch_; }
  std::uint64_t index() const { return index_; }
  std::uint32_t multiprocessor() const { return multiprocessor_; }
  const std::vector<std::unique_ptr<Warp>>& warps() const { return warps_; }
  // When its warps begin.
  Time start() const { return start_; }
  bool finished() const { return live_warps_ == 0; }

  std::span<std::byte> shared() { return shared_; }
  void count_shared_watchers(int change) { shared_watchers_ += change; }
  void shared_changed();

  void arrive(Warp& warp, unsigned lane, const Arrival& arrival);
  void threads_exited(const Warp& warp);

 private:
  // A barrier counts warps, each once all its live threads have come.
  struct Barrier {
    std::array<Lanes, 32> arrived{};
    std::array<Lanes, 32> waiting{};
    std::uint32_t complete_warps = 0;  // a set
    std::uint32_t expected_threads = 0;
    std::uint32_t threads = 0;
    std::uint32_t ayes = 0;
  };

  void check(Barrier& barrier, const Warp& warp);

  Launch& launch_;
  std::uint64_t index_;
  std::uint32_t multiprocessor_;
  Time start_;
  std::uint32_t live_warps_ = 0;  // a set
  int shared_watchers_ = 0;
  std::vector<std::byte> shared_;
  std::vector<Barrier> barriers_;
  std::vector<std::unique_ptr<Warp>> warps_;
};

}  // namespace verbatim::gpu
