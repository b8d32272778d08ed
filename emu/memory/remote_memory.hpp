// Accesses the memory of another process, through process_vm_readv and process_vm_writev. A system call costs
// more than copying a packet, so the packets of a long message share calls: reads fetch ahead, and writes are
// buffered. The process cannot notice this, provided that `synchronize` is called before any process resumes.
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
  // With a `pid` of 0, every access fails.
  explicit RemoteMemory(pid_t pid) : pid_(pid) {}
  pid_t pid() const { return pid_; }
  // Probes the process's memory, which Linux releases some time before it reports the exit.
  bool has_process_exited() const;

  // `remaining_bytes` is how many bytes the caller will access next, directly after these. If a buffered
  // write fails later, then the write that continues it returns false.
  [[nodiscard]] bool read(Address address, std::span<std::byte> data, std::uint64_t remaining_bytes = 0);
  [[nodiscard]] bool write(Address address, std::span<const std::byte> data,
                           std::uint64_t remaining_bytes = 0);
  // Flushes the buffered writes and discards what was read ahead. With `keep_read_ahead`, a message that is
  // still being read keeps its buffer. That suits a process that keeps running while the simulated clock
  // moves, since the order of its stores and the hardware's reads is then arbitrary anyway.
  void synchronize(bool keep_read_ahead = false);

 private:
  // Holds the bytes [start, start + size) of one message. The buffer is unused if `size` is 0.
  struct Buffer {
    Address start = 0;
    std::size_t size = 0;
    std::vector<std::byte> bytes{};
    // Only read buffers use the rest.
    Address next_read = 0;          // where the message's next packet starts
    Address message_end = 0;        // the address after the message's last byte
    unsigned syncs_since_read = 0;  // calls of `synchronize` since the last read

    Address end() const { return start + size; }
    bool overlaps(Address address, std::size_t length) const {
      return size > 0 && address < end() && start < address + length;
    }
  };

  static Buffer* find_or_claim_buffer(std::vector<Buffer>& buffers, Address address, bool may_allocate);
  bool flush(Buffer& buffer);
  void flush_overlapping(Address address, std::size_t length);

  pid_t pid_;
  std::vector<Buffer> read_buffers_;
  std::vector<Buffer> write_buffers_;
  std::set<Address> failed_write_ends_;  // of buffered writes whose failure has not been returned yet
};

}  // namespace verbatim::memory
