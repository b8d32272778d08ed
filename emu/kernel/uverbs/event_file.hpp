// A file from which a process reads events: a completion channel, the asynchronous event file of a context,
// or a DEVX event channel. It is a real pipe, so the process can read and poll it without the simulator.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <vector>

#include "emu/sim/descriptor.hpp"

namespace verbatim::kernel::uverbs {

// Each event is a record of a fixed number of 64-bit words. The first word is a value that the process chose
// to identify the object: its user handle, or a DEVX cookie.
class EventFile {
 public:
  explicit EventFile(std::size_t words_per_record);

  ino_t inode() const { return inode_; }
  // Returns the end of the pipe that the process reads. Call this once.
  Descriptor release_process_end() { return std::move(process_end_); }

  // Queues a record, truncated or zero-padded to the file's record size.
  void enqueue(std::span<const std::uint64_t> record);
  // Writes the queued records to the pipe. Returns whether any was written.
  bool deliver();
  // Removes the records of one object that the process has not read. Returns how many there were.
  std::uint32_t remove_unread(std::uint64_t user_handle);

 private:
  std::size_t words_per_record_;
  Descriptor process_end_;
  Descriptor simulator_end_;
  ino_t inode_ = 0;
  std::vector<std::uint64_t> queued_words_;
};

}  // namespace verbatim::kernel::uverbs
