// A process's own memory. A system call costs more than a packet's worth of copying, so the packets of a long
// message share calls: reads run ahead, and writes are gathered. No process can tell, provided that `settle`
// is called before any of them goes on.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <vector>

#include "emu/memory/observer.hpp"

namespace verbatim::memory {

class RemoteMemory {
 public:
  // With a `pid` of 0 every access fails.
  explicit RemoteMemory(pid_t pid) : pid_(pid) {}
  pid_t pid() const { return pid_; }
  // A process loses its memory some time before anybody is told of its end.
  bool is_gone() const;

  // `following` is how many bytes the caller will access next, straight behind these. If a gathered write
  // fails, the one that follows it says so.
  [[nodiscard]] bool read(Address address, std::span<std::byte> data, std::uint64_t following = 0);
  [[nodiscard]] bool write(Address address, std::span<const std::byte> data, std::uint64_t following = 0);
  // With `keep_reading`, a message that is under way keeps what was read ahead for it: that suits a process
  // which runs beside the simulator anyway.
  void settle(bool keep_reading = false);

 private:
  struct Stream {
    Address start = 0;
    std::size_t size = 0;
    std::vector<std::byte> room{};
    // Of a read: what its message has yet to take, and how often it has been settled since it last took any.
    Address next = 0;
    Address last = 0;
    unsigned age = 0;

    Address end() const { return start + size; }
    bool overlaps(Address address, std::size_t length) const {
      return size > 0 && address < end() && start < address + length;
    }
  };

  bool flush(Stream& stream);
  void flush_overlapping(Address address, std::size_t length);
  static Stream* stream_for(std::vector<Stream>& streams, Address address, bool may_begin);

  pid_t pid_;
  std::vector<Stream> reads_;
  std::vector<Stream> writes_;
  std::set<Address> failed_before_;
};

}  // namespace verbatim::memory
