// One process's memory as the simulated hardware sees it.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "emu/memory/observer.hpp"
#include "emu/memory/remote_memory.hpp"

namespace verbatim::memory {

class AddressSpace;

// The target of stores to an MMIO region.
class Device {
 public:
  virtual ~Device() = default;
  virtual void store(std::uint64_t offset, std::span<const std::byte> data) = 0;
};

// Every place at which the same bytes are mapped.
using Aliases = std::vector<std::pair<AddressSpace*, Address>>;

// Which of a host's GPUs may use a region. Their numbers in the cluster are consecutive, and fewer than 32.
struct Rights {
  std::uint32_t readers = 0;
  std::uint32_t writers = 0;

  bool allow(std::uint32_t gpu, bool write) const {
    return ((write ? writers : readers) >> gpu % 32 & 1) != 0;
  }
  void set(std::uint32_t gpu, bool read, bool write) {
    const std::uint32_t bit = 1U << gpu % 32;
    readers = (readers & ~bit) | (read ? bit : 0);
    writers = (writers & ~bit) | (write ? bit : 0);
  }
};

struct Region {
  enum class Kind : std::uint8_t {
    kOwned,      // bytes inside the simulator
    kRemote,     // the process's own memory
    kMmio,       // stores reach `device`, loads fail
    kSizesOnly,  // no bytes: accesses succeed and move nothing
  };
  Address base = 0;
  std::uint64_t size = 0;
  Kind kind = Kind::kOwned;
  bool on_gpu = false;
  std::byte* bytes = nullptr;
  Device* device = nullptr;
  std::uint32_t gpu = 0;           // whose memory it is, if `on_gpu`
  Aliases* aliases = nullptr;      // kept up by map and unmap
  std::uint64_t padding = 0;       // the end of its last page, which was not asked for but can be pinned
  std::optional<Rights> rights{};  // if they are given one by one

  bool is_shared() const { return aliases != nullptr && aliases->size() > 1; }
  bool holds(Address address, std::uint64_t length) const {
    return address - base < size && length <= size - (address - base);
  }
  bool allocates(Address address, std::uint64_t length) const {
    return holds(address, length) && address - base + length <= size - padding;
  }
};

// Sleeps on some words of memory. The first change to any of them ends all its watches.
class Watcher {
 public:
  Watcher() = default;
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  virtual ~Watcher() { cancel(); }

  // `size` is at most 8, and `value` is what the word holds now.
  void watch(AddressSpace& space, Address address, std::uint32_t size, std::uint64_t value);
  void cancel();

 private:
  friend class AddressSpace;
  struct Watch {
    Watcher* watcher;
    std::uint64_t value;
    std::uint64_t serial;
    std::uint32_t size;
  };
  using Watches = std::multimap<Address, Watch>;

  virtual void changed() = 0;

  AddressSpace* space_ = nullptr;
  std::vector<Watches::iterator> watches_;
};

// Whether a write ends something that a poller may be waiting for. Waking a host thread is costly, so the
// packets before a message's last are kPartial.
enum class Extent : std::uint8_t { kWhole, kPartial };

// Hears of the hardware's whole writes to the memory that a space's host code can see.
class Listener {
 public:
  virtual ~Listener() = default;
  virtual void written() = 0;
  // A message to a sizes-only region has landed, and reaches up to `end`.
  virtual void landed(Address /*end*/) {}
};

class AddressSpace {
 public:
  // With a `pid`, addresses outside all regions are that process's own. The owner and rank are the caller's
  // labels.
  explicit AddressSpace(std::uint32_t owner = 0, pid_t pid = 0, std::uint32_t rank = 0)
      : owner_(owner), rank_(rank), remote_(pid) {}
  AddressSpace(const AddressSpace&) = delete;
  AddressSpace& operator=(const AddressSpace&) = delete;
  ~AddressSpace();

  std::uint32_t owner() const { return owner_; }
  pid_t pid() const { return remote_.pid(); }
  bool is_gone() const { return remote_.is_gone(); }
  std::uint32_t rank() const { return rank_; }
  void set_listener(Listener* listener) { listener_ = listener; }
  void set_observer(Observer* observer) { observer_ = observer; }

  // False if the region is empty or overlaps another. The caller keeps its bytes or device alive.
  [[nodiscard]] bool map(const Region& region);
  void unmap(Address base);
  void set_rights(Address base, const Rights& rights);
  // The region that holds the whole range, until the next map or unmap.
  const Region* find(Address address, std::uint64_t size) const;
  // A range may run on from an owned region into the next. This is how much of it lies before that happens.
  std::uint64_t first_piece(Address address, std::uint64_t size) const;
  // Whether both ends of the range can be read, as pinning it would require.
  bool reachable(Address address, std::uint64_t size) const;
  // The same for all of it, and for writing if asked. It is slower.
  bool pinnable(Address address, std::uint64_t size, bool writable) const;

  // `following` is as for RemoteMemory.
  [[nodiscard]] bool read(Address address, std::span<std::byte> data, const Actor& actor = {},
                          std::uint64_t following = 0) const;
  [[nodiscard]] bool write(Address address, std::span<const std::byte> data, const Actor& actor = {},
                           Extent extent = Extent::kWhole, std::uint64_t following = 0);
  // Repeats the four bytes of `pattern`.
  [[nodiscard]] bool fill(Address address, std::uint64_t size, std::uint32_t pattern,
                          const Actor& actor = {});
  // After a kernel has stored into an owned region's bytes.
  void note_written(const Region& region, Address address, std::uint64_t size) {
    if (!region.on_gpu || region.is_shared() || !watches_.empty()) announce(&region, address, size, true);
  }
  template <class T>
  [[nodiscard]] bool load(Address address, T& value, const Actor& actor = {}) const {
    return read(address, std::as_writable_bytes(std::span(&value, 1)), actor);
  }
  template <class T>
  [[nodiscard]] bool store(Address address, const T& value, const Actor& actor = {}) {
    return write(address, std::as_bytes(std::span(&value, 1)), actor);
  }

  void note_landed(Address end) const {
    if (listener_ != nullptr) listener_->landed(end);
  }

  bool observed() const { return observer_ != nullptr; }
  // Native stores raise no event: call this whenever the process has run, and before it runs again.
  void reread_watches(bool keep_reading = false);

 private:
  friend class Watcher;
  bool fetch(Address address, std::span<std::byte> data, std::uint64_t following = 0) const;
  void announce(const Region* region, Address address, std::uint64_t size, bool to_listener);
  bool has_changed(const Watcher::Watches::value_type& entry) const;
  static void wake(std::vector<Watcher::Watch> due);
  void wake_written(Address address, std::uint64_t size);

  std::vector<Region> regions_;  // sorted by base
  Watcher::Watches watches_;
  std::uint64_t next_serial_ = 0;
  Listener* listener_ = nullptr;
  Observer* observer_ = nullptr;
  std::uint32_t owner_;
  std::uint32_t rank_;
  mutable RemoteMemory remote_;
};

}  // namespace verbatim::memory
