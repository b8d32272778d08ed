// The virtual GPU is a test tool for programs that ship on NVIDIA GPUs. It interprets the PTX text that their
// compiler writes on request. This class is one device, which all processes share. It assigns the thread
// blocks of running kernels to multiprocessors.
//
// A kernel passes through the subfolders in this order:
//   ptx/         parses PTX text, and finds the module that defines a name;
//   loader/      decodes and links a function, with the instruction decoders of isa/;
//   scheduling/  orders launches, copies and other stream operations;
//   sm/          runs thread blocks and warps;
//   memory/      holds allocations, and serves the loads and stores of instructions.
#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <vector>

#include "emu/gpu/memory/peer_links.hpp"
#include "emu/gpu/observer.hpp"
#include "emu/gpu/profile.hpp"
#include "emu/gpu/scheduling/launch.hpp"
#include "emu/gpu/scheduling/timer.hpp"
#include "emu/sim/random.hpp"

namespace verbatim::gpu {

// An instruction counts once for each thread that executes it.
struct Counters {
  std::uint64_t instructions = 0;
  std::uint64_t fences = 0;  // Includes accesses with acquire or release semantics.
};

// The Gpu serves the timers of all its warps and tasks, and has one timer of its own, which starts waiting
// blocks.
class Gpu final : public TimerService, Timer {
 public:
  Gpu(sim::Scheduler& scheduler, std::uint32_t id, const Profile& profile);

  std::uint32_t id() const { return id_; }
  TimerService& timer_service() { return *this; }
  const Profile& profile() const { return profile_; }
  Observer* observer() const { return observer_; }
  void set_observer(Observer* observer) { observer_ = observer; }
  // The NVLink connections to the host's other GPUs. Null if only PCIe connects the GPUs of this host.
  PeerLinks* peer_links() const { return peer_links_; }
  void set_peer_links(PeerLinks* links) { peer_links_ = links; }
  Counters& counters() { return counters_; }

  // The digest is a hash of all finished work, which shows whether two runs were identical. It is 0 at first.
  std::uint64_t digest() const { return digest_.value(); }
  // Hashes the simulated time, and some values that describe an operation that has just finished.
  void add_to_digest(std::initializer_list<std::uint64_t> values);

  // These three cover all the processes that use this GPU. Allocations, call stacks and StuckThreadReporters
  // keep them up to date through the references.
  std::uint64_t& free_memory_bytes() { return free_memory_bytes_; }
  std::uint64_t& recursive_register_count() { return recursive_register_count_; }
  std::list<const StuckThreadReporter*>& stuck_thread_reporters() { return stuck_thread_reporters_; }

  // Returns how many blocks of the kernel fit on one empty multiprocessor.
  std::uint32_t occupancy(const Kernel& kernel, const LaunchShape& shape) const;
  // Describes every thread that has not finished. Call this when a run has hung or is being stopped.
  std::vector<StuckThreads> stuck_threads() const;

  // Launches get multiprocessors in order of priority, and then of arrival. A block is never preempted. A
  // cooperative launch starts only when all its blocks fit at once.
  void add_launch(Launch& launch);
  void remove_launch(const Launch& launch);
  // Frees the resources that one block of `launch` held on the multiprocessor.
  void release_block(const Launch& launch, std::uint32_t multiprocessor);

 private:
  // What one block needs, or what all the blocks on one multiprocessor use together.
  struct Resources {
    std::uint32_t threads = 0;
    std::uint32_t shared_bytes = 0;
    std::uint32_t blocks = 0;
  };

  Resources resources_per_block(const Kernel& kernel, const LaunchShape& shape) const;
  std::uint32_t count_blocks_that_fit(const Resources& in_use, const Resources& per_block) const;
  bool can_fit_all_blocks(const Launch& launch, const MultiprocessorSet& allowed) const;
  std::optional<std::uint32_t> choose_multiprocessor(const MultiprocessorSet& allowed,
                                                     const Resources& per_block) const;
  void start_waiting_blocks();
  void on_timer() override { start_waiting_blocks(); }

  std::uint32_t id_;
  Profile profile_;
  Observer* observer_ = nullptr;
  PeerLinks* peer_links_ = nullptr;
  Counters counters_;
  std::vector<Resources> resources_in_use_;  // One entry for each multiprocessor.
  std::vector<Launch*> waiting_launches_;  // Launches with blocks that have not started, in order of service.
  std::list<const StuckThreadReporter*> stuck_thread_reporters_;
  std::uint64_t free_memory_bytes_ = profile_.memory_bytes;
  std::uint64_t recursive_register_count_ = 0;  // Registers in the frames of recursive calls. See CallStack.
  sim::Digest digest_;
};

}  // namespace verbatim::gpu
