// One process's memory as the simulated GPUs and NICs see it. All their loads, stores and DMA go through an
// AddressSpace, which also wakes the warps and host threads that are waiting for the bytes that are written.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "emu/memory/observer.hpp"
#include "emu/memory/region.hpp"
#include "emu/memory/remote_memory.hpp"

namespace verbatim::memory {

// Waits for any of several words of memory to change, so that a polling loop need not be simulated. The first
// change cancels all of the watcher's watches and calls `changed`.
class Watcher {
 public:
  Watcher() = default;
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  virtual ~Watcher() { cancel(); }

  // Adds a watch on a word of at most 8 bytes, which now holds `value`.
  void watch(AddressSpace& space, Address address, std::uint32_t size, std::uint64_t value);
  void cancel();

 private:
  friend class AddressSpace;
  struct Watch {
    Watcher* watcher;
    std::uint64_t value;
    std::uint64_t serial;  // gives the order of creation
    std::uint32_t size;
  };
  using Watches = std::multimap<Address, Watch>;

  virtual void changed() = 0;

  AddressSpace* space_ = nullptr;
  std::vector<Watches::iterator> watches_;
};

// Whether a write completes something that host code may be polling for. Waking a host thread is costly, so
// all packets of a message but the last are partial.
enum class WriteKind : std::uint8_t { kFinal, kPartial };

// Is notified of writes by the simulated hardware, so that it can wake the host code of an address space.
class WriteListener {
 public:
  virtual ~WriteListener() = default;
  // A write that is not partial has reached memory that host code can read.
  virtual void on_write() = 0;
  // A message has arrived in a sizes-only region, which has no bytes that a Watcher could wait on. `end` is
  // the address after its last byte.
  virtual void on_message_arrived(Address /*end*/) {}
};

class AddressSpace {
 public:
  // If `pid` is not 0, an address outside all regions refers to that process's own memory. A `pid` of 0 means
  // that there is no process, as for a `model` rank. `owner` and `rank` are labels for reports, which the
  // address space only stores: the number of the job (a launched command with its descendants) that uses the
  // memory, and that of its rank.
  explicit AddressSpace(std::uint32_t owner = 0, pid_t pid = 0, std::uint32_t rank = 0)
      : owner_(owner), rank_(rank), remote_(pid) {}
  AddressSpace(const AddressSpace&) = delete;
  AddressSpace& operator=(const AddressSpace&) = delete;
  ~AddressSpace();

  std::uint32_t owner() const { return owner_; }
  pid_t pid() const { return remote_.pid(); }
  bool has_process_exited() const { return remote_.has_process_exited(); }
  std::uint32_t rank() const { return rank_; }
  void set_listener(WriteListener* listener) { listener_ = listener; }
  void set_observer(Observer* observer) { observer_ = observer; }

  // Returns false if the region is empty or overlaps another. The caller keeps its bytes or its device alive.
  [[nodiscard]] bool map(const Region& region);
  void unmap(Address base);
  void set_permissions(Address base, const GpuPermissions& rights);
  // Returns the region that contains the whole range, or null. The pointer is valid until the next map or
  // unmap.
  const Region* find(Address address, std::uint64_t size) const;
  // A range may continue from one owned region, whose bytes are mapped in the simulator's own process, into
  // the next. Returns how many of its bytes come before the first such boundary, or `size` if there is none.
  std::uint64_t contiguous_bytes(Address address, std::uint64_t size) const;
  // A quick test of whether a range is mapped. In a process's own memory it probes only the first and last
  // byte.
  bool is_accessible(Address address, std::uint64_t size) const;
  // A slower test of every page of the range, as Linux makes when it pins memory.
  bool is_pinnable(Address address, std::uint64_t size, bool must_be_writable) const;

  // These return false if the memory is not accessible. `remaining_bytes` is how much more of the same
  // message the caller will access next, which lets RemoteMemory batch its system calls.
  [[nodiscard]] bool read(Address address, std::span<std::byte> data, const Actor& actor = {},
                          std::uint64_t remaining_bytes = 0) const;
  [[nodiscard]] bool write(Address address, std::span<const std::byte> data, const Actor& actor = {},
                           WriteKind kind = WriteKind::kFinal, std::uint64_t remaining_bytes = 0);
  // Fills the range with copies of the four bytes of `pattern`.
  [[nodiscard]] bool fill(Address address, std::uint64_t size, std::uint32_t pattern,
                          const Actor& actor = {});
  template <class T>
  [[nodiscard]] bool load(Address address, T& value, const Actor& actor = {}) const {
    return read(address, std::as_writable_bytes(std::span(&value, 1)), actor);
  }
  template <class T>
  [[nodiscard]] bool store(Address address, const T& value, const Actor& actor = {}) {
    return write(address, std::as_bytes(std::span(&value, 1)), actor);
  }

  // Must be called after a GPU kernel has stored directly into an owned region's bytes, to wake the warps and
  // host threads that wait for them.
  void notify_written(const Region& region, Address address, std::uint64_t size) {
    if (!region.on_gpu || region.is_shared() || !watches_.empty())
      notify_aliases(&region, address, size, /*wakes_host=*/true);
  }
  // Passes the arrival of a message in a sizes-only region to the listener.
  void notify_message_arrived(Address end) const {
    if (listener_ != nullptr) listener_->on_message_arrived(end);
  }

  bool has_observer() const { return observer_ != nullptr; }
  // Wakes the watchers of words that host code has changed, since its stores raise no event. Call this
  // whenever the process has run, and before it runs again. `keep_read_ahead` is as for
  // RemoteMemory::synchronize.
  void sync_with_process(bool keep_read_ahead = false);

 private:
  friend class Watcher;
  struct Range {
    Address address;
    std::uint64_t size;
  };

  Range last_contiguous_part(Address address, std::uint64_t size) const;
  bool read_unobserved(Address address, std::span<std::byte> data, std::uint64_t remaining_bytes = 0) const;
  // Notifies the watchers of the written bytes, in every address space that maps them. With `wakes_host`, a
  // write to host memory is also passed to the listeners of those spaces.
  void notify_aliases(const Region* region, Address address, std::uint64_t size, bool wakes_host);
  bool has_changed(Address address, const Watcher::Watch& watch) const;
  void wake_watchers_of(Address address, std::uint64_t size);
  static void wake(std::vector<Watcher::Watch> triggered);

  std::vector<Region> regions_;  // sorted by base
  Watcher::Watches watches_;
  std::uint64_t next_serial_ = 0;
  WriteListener* listener_ = nullptr;
  Observer* observer_ = nullptr;
  std::uint32_t owner_;
  std::uint32_t rank_;
  mutable RemoteMemory remote_;
};

}  // namespace verbatim::memory
