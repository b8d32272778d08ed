#include "emu/kernel/uverbs/event_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>

#include "emu/nic/commands.hpp"

namespace verbatim::kernel::uverbs {
namespace {

constexpr std::size_t kWordBytes = sizeof(std::uint64_t);
// A pipe accepts a write of up to PIPE_BUF bytes either entirely or not at all.
constexpr std::size_t kMaxWordsPerWrite = PIPE_BUF / kWordBytes;

}  // namespace

EventFile::EventFile(std::size_t words_per_record) : words_per_record_(words_per_record) {
  std::array<int, 2> ends{};
  nic::require(pipe2(ends.data(), O_CLOEXEC) == 0, EMFILE, "the pipe for events cannot be created");
  process_end_ = Descriptor(ends[0]);
  const Descriptor write_end(ends[1]);
  // Reopening the pipe gives the simulator an end that can also read, and that stays non-blocking whatever
  // flags the process sets on its own end.
  const std::string path = fmt::format("/proc/self/fd/{}", write_end.get());
  simulator_end_ = Descriptor(open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  struct stat status {};
  nic::require(fstat(simulator_end_.get(), &status) == 0, EMFILE, "the pipe for events cannot be reopened");
  inode_ = status.st_ino;
}

void EventFile::enqueue(std::span<const std::uint64_t> record) {
  for (std::size_t i = 0; i < words_per_record_; ++i)
    queued_words_.push_back(i < record.size() ? record[i] : 0);
}

// If the pipe is full, the remaining records stay queued until the next event.
bool EventFile::deliver() {
  const std::size_t words_before = queued_words_.size();
  while (!queued_words_.empty()) {
    const std::size_t words = std::min(queued_words_.size(), kMaxWordsPerWrite);
    if (write(simulator_end_.get(), queued_words_.data(), words * kWordBytes) < 0) break;
    queued_words_.erase(queued_words_.begin(), queued_words_.begin() + static_cast<std::ptrdiff_t>(words));
  }
  return queued_words_.size() < words_before;
}

// Drains the pipe, and then writes the records of all other objects back.
std::uint32_t EventFile::remove_unread(std::uint64_t user_handle) {
  std::vector<std::uint64_t> unread;
  std::array<std::uint64_t, kMaxWordsPerWrite> chunk{};
  while (true) {
    const ssize_t bytes = read(simulator_end_.get(), chunk.data(), sizeof chunk);
    if (bytes <= 0) break;
    unread.insert(unread.end(), chunk.begin(), chunk.begin() + static_cast<std::size_t>(bytes) / kWordBytes);
  }
  unread.insert(unread.end(), queued_words_.begin(), queued_words_.end());
  queued_words_.clear();

  std::uint32_t removed = 0;
  for (std::size_t start = 0; start + words_per_record_ <= unread.size(); start += words_per_record_) {
    if (unread[start] == user_handle) {
      ++removed;
    } else {
      enqueue(std::span(unread).subspan(start));
    }
  }
  deliver();
  return removed;
}

}  // namespace verbatim::kernel::uverbs
