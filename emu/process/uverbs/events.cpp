#include "emu/process/uverbs/events.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>

namespace verbatim::process::uverbs {

using nic::AsyncEvent;
using nic::require;
using Kind = Object::Kind;

// Opened afresh, the simulator's end never blocks, whatever the process does with its own, and can also read.
EventFile::EventFile(std::size_t words_per_record, Descriptor& theirs) : words_per_record_(words_per_record) {
  std::array<int, 2> ends{};
  require(pipe2(ends.data(), O_CLOEXEC) == 0, EMFILE, "no pipe for events");
  theirs = Descriptor(ends[0]);
  const Descriptor first(ends[1]);
  pipe_ =
      Descriptor(open(fmt::format("/proc/self/fd/{}", first.get()).c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  struct stat status {};
  require(fstat(pipe_.get(), &status) == 0, EMFILE, "no pipe for events");
  inode_ = status.st_ino;
}

void EventFile::add(std::uint64_t user_handle, std::uint64_t type) {
  backlog_.push_back(user_handle);
  if (words_per_record_ > 1) backlog_.push_back(type);
}

// A pipe takes up to PIPE_BUF bytes whole or not at all. What a full one refuses waits for the next event.
bool EventFile::deliver() {
  const std::size_t before = backlog_.size();
  while (!backlog_.empty()) {
    const std::size_t words = std::min<std::size_t>(backlog_.size(), PIPE_BUF / 8);
    if (write(pipe_.get(), backlog_.data(), 8 * words) < 0) break;
    backlog_.erase(backlog_.begin(), backlog_.begin() + static_cast<std::ptrdiff_t>(words));
  }
  return backlog_.size() < before;
}

std::uint32_t EventFile::withdraw(std::uint64_t user_handle) {
  std::vector<std::uint64_t> unread;
  std::array<std::uint64_t, PIPE_BUF / 8> chunk{};
  for (ssize_t size = 0; (size = read(pipe_.get(), chunk.data(), sizeof chunk)) > 0;)
    unread.insert(unread.end(), chunk.begin(), chunk.begin() + size / 8);
  unread.insert(unread.end(), backlog_.begin(), backlog_.end());
  backlog_.clear();
  std::uint32_t removed = 0;
  for (std::size_t at = 0; at + words_per_record_ <= unread.size(); at += words_per_record_) {
    if (unread[at] == user_handle) {
      ++removed;
    } else {
      add(unread[at], unread[at + words_per_record_ - 1]);
    }
  }
  deliver();
  return removed;
}

Descriptor Events::open_async_file() {
  Descriptor theirs;
  async_.emplace(sizeof(ib_uverbs_async_event_desc) / 8, theirs);
  return theirs;
}

Descriptor Events::open_channel() {
  Descriptor theirs;
  channels_.emplace_back(sizeof(ib_uverbs_comp_event_desc) / 8, theirs);
  return theirs;
}

EventFile& Events::channel(pid_t process, std::uint64_t descriptor) {
  struct stat status {};
  const bool open = stat(fmt::format("/proc/{}/fd/{}", process, descriptor).c_str(), &status) == 0;
  const auto found = std::ranges::find(channels_, status.st_ino, &EventFile::inode);
  require(open && found != channels_.end(), EBADF, "that is no completion channel of this device");
  return *found;
}

void Events::add(Kind kind, std::uint32_t number, std::uint64_t user_handle, EventFile* channel) {
  sources_.insert({{kind, number}, {user_handle, channel}});
}

ib_uverbs_destroy_cq_resp Events::remove(Kind kind, std::uint32_t number) {
  const auto entry = sources_.extract({kind, number});
  if (entry.empty()) return {};
  auto& [user_handle, channel, counts] = entry.mapped();
  if (counts.comp_events_reported > 0) counts.comp_events_reported -= channel->withdraw(user_handle);
  if (counts.async_events_reported > 0 && async_)
    counts.async_events_reported -= async_->withdraw(user_handle);
  return counts;
}

std::vector<std::uint32_t> Events::cqs_with_channels() const {
  std::vector<std::uint32_t> numbers;
  for (const auto& [key, source] : sources_) {
    if (source.channel != nullptr) numbers.push_back(key.second);
  }
  return numbers;
}

bool Events::deliver() {
  if (!std::exchange(undelivered_, false)) return false;
  bool any = async_ && async_->deliver();
  for (EventFile& file : channels_) any = file.deliver() || any;
  return any;
}

void Events::completion_event(std::uint32_t cq) {
  Source& source = sources_.at({Kind::kCq, cq});
  source.channel->add(source.user_handle, 0);
  ++source.counts.comp_events_reported;
  undelivered_ = true;
  raised_();
}

void Events::async_event(AsyncEvent event, std::uint32_t number) {
  if (!async_) return;
  std::uint64_t element = number;
  if (event != AsyncEvent::kPortActive && event != AsyncEvent::kPortError) {
    Kind kind = event == AsyncEvent::kCqError ? Kind::kCq : Kind::kQp;
    if (event == AsyncEvent::kSrqLimitReached) kind = Kind::kSrq;
    Source& source = sources_.at({kind, number});
    ++source.counts.async_events_reported;
    element = source.user_handle;
  }
  async_->add(element, static_cast<std::uint64_t>(event));
  undelivered_ = true;
  raised_();
}

}  // namespace verbatim::process::uverbs
