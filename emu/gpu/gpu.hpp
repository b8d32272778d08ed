// The virtual GPU: multiprocessors on which the blocks of running kernels are resident. It is a test tool for
// programs that ship on NVIDIA GPUs, and interprets the PTX text that their compiler writes on request.
#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <vector>

#include "emu/gpu/memory/peer_links.hpp"
#include "emu/gpu/observer.hpp"
#include "emu/gpu/profile.hpp"
#include "emu/gpu/scheduling/alarm.hpp"
#include "emu/gpu/scheduling/launch.hpp"
#include "emu/sim/random.hpp"

namespace verbatim::gpu {

// Each counts once for every thread that executes it.
struct Counters {
  std::uint64_t instructions = 0;
  std::uint64_t fences = 0;  // with the accesses that acquire or release
};

class Gpu final : public AlarmClock, Alarm {
 public:
  Gpu(sim::Scheduler& scheduler, std::uint32_t id, const Profile& profile);

  std::uint32_t id() const { return id_; }
  AlarmClock& clock() { return *this; }
  const Profile& profile() const { return profile_; }
  Observer* observer() const { return observer_; }
  void set_observer(Observer* observer) { observer_ = observer; }
  // Null if the GPUs of its host share only PCIe.
  PeerLinks* peer_links() const { return peer_links_; }
  void set_peer_links(PeerLinks* links) { peer_links_ = links; }
  Counters& counters() { return counters_; }
  // Adds some work that ends now to the digest, which is 0 until then.
  void record(std::initializer_list<std::uint64_t> work);
  std::uint64_t digest() const { return digest_.value(); }
  // These three are for all processes together.
  std::uint64_t& free_memory() { return free_memory_; }
  std::uint64_t& recursive_registers() { return recursive_registers_; }
  std::list<const Waiting*>& waiting() { return waiting_; }
  // How many blocks of a kernel one multiprocessor holds.
  std::uint32_t occupancy(const Kernel& kernel, const Shape& shape) const {
    return room({}, load_of(kernel, shape));
  }
  std::vector<StuckThreads> stuck() const;

  // Kernels get room in order of priority and then of arrival. A block keeps its multiprocessor until it
  // ends. A cooperative kernel starts only when all its blocks can.
  void add(Launch& launch);
  void remove(const Launch& launch);
  void vacate(const Launch& launch, std::uint32_t multiprocessor);

 private:
  struct Load {
    std::uint32_t threads = 0;
    std::uint32_t shared = 0;
    std::uint32_t blocks = 0;
  };

  Load load_of(const Kernel& kernel, const Shape& shape) const;
  std::uint32_t room(const Load& present, const Load& need) const;
  bool fits_at_once(const Launch& launch, const Multiprocessors& allowed) const;
  std::optional<std::uint32_t> emptiest(const Multiprocessors& allowed, const Load& need) const;
  void ring() override;

  std::uint32_t id_;
  Profile profile_;
  Observer* observer_ = nullptr;
  PeerLinks* peer_links_ = nullptr;
  Counters counters_;
  std::vector<Load> multiprocessors_;
  std::vector<Launch*> launches_;  // whose blocks have not all started
  std::list<const Waiting*> waiting_;
  std::uint64_t free_memory_ = profile_.memory;
  std::uint64_t recursive_registers_ = 0;
  sim::Digest digest_;
};

}  // namespace verbatim::gpu
