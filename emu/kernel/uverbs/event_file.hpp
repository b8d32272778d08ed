// A file from which a process reads events: a completion channel, the asynchronous event file of a context,
// or a DEVX event channel. It is a pipe, so the process can read it and wait on it without the simulator.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <vector>

#include "emu/sim/file_descriptor.hpp"

namespace verbatim::kernel::uverbs {

// Each event is a record of a fixed number of 64-bit words. The first word is a value that the process chose
// to identify the object: its user handle, or a DEVX cookie.
class EventFile {
 public:
  explicit EventFile(std::size_t words_per_record);

  ino_t inode() const { return inode_; }
  // Returns the end of the pipe that the process reads. Call this once.
  FileDescriptor release_process_end() { return std::move(process_end_); }

  // Queues a record, truncated or zero-padded to the file's record size.
  void enqueue(std::span<const std::uint64_t> record);
  // Writes the queued records to the pipe. Returns whether any was written.
  bool deliver();
  // Removes the records of one object that the process has not read. Returns how many there were.
  std::uint32_t remove_unread(std::uint64_t user_handle);

 private:
  std::size_t words_per_record_;
  FileDescriptor process_end_;
  FileDescriptor simulator_end_;
  ino_t inode_ = 0;
  std::vector<std::uint64_t> queued_words_;
};

}  // namespace verbatim::kernel::uverbs
