#include "emu/kernel/uverbs/events.hpp"

#include <endian.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>

namespace verbatim::kernel::uverbs {

using nic::AsyncEvent;
using nic::require;
using Kind = Object::Kind;

namespace {

constexpr std::size_t kEqeWords = 8;
constexpr std::uint8_t kCompletionType = 0;

struct Meaning {
  Kind kind;
  std::uint8_t hardware_type;  // mlx5_event, in the kernel's device.h
};

Meaning meaning_of(AsyncEvent event) {
  switch (event) {
    case AsyncEvent::kCqError: return {Kind::kCq, 0x04};
    case AsyncEvent::kQpRequestError: return {Kind::kQp, 0x10};
    case AsyncEvent::kQpAccessError: return {Kind::kQp, 0x11};
    case AsyncEvent::kCommunicationEstablished: return {Kind::kQp, 0x02};
    case AsyncEvent::kSrqLimitReached: return {Kind::kSrq, 0x14};
    case AsyncEvent::kLastWqeReached: return {Kind::kQp, 0x13};
    default: return {Kind::kQp, 0x05};
  }
}

}  // namespace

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

void EventFile::add(std::span<const std::uint64_t> record) {
  for (std::size_t at = 0; at < words_per_record_; ++at)
    backlog_.push_back(at < record.size() ? record[at] : 0);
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
      add(std::span(unread).subspan(at));
    }
  }
  deliver();
  return removed;
}

Descriptor Events::open(FileKind kind) {
  constexpr std::array<std::size_t, 4> kWords{sizeof(ib_uverbs_async_event_desc) / 8,
                                              sizeof(ib_uverbs_comp_event_desc) / 8, 1, 1 + kEqeWords};
  Descriptor theirs;
  files_[kind].emplace_back(kWords.at(static_cast<std::size_t>(kind)), theirs);
  return theirs;
}

EventFile* Events::find(FileKind kind, pid_t process, std::uint64_t descriptor) {
  struct stat status {};
  const bool open = stat(fmt::format("/proc/{}/fd/{}", process, descriptor).c_str(), &status) == 0;
  const auto found = std::ranges::find(files_[kind], status.st_ino, &EventFile::inode);
  return open && found != files_[kind].end() ? &*found : nullptr;
}

EventFile& Events::file(FileKind kind, pid_t process, std::uint64_t descriptor) {
  EventFile* found = find(kind, process, descriptor);
  if (found == nullptr) throw nic::CommandError(EBADF, "that is no such channel of this device");
  return *found;
}

EventFile& Events::devx_file(pid_t process, std::uint64_t descriptor) {
  EventFile* found = find(FileKind::kDevxCookies, process, descriptor);
  return found != nullptr ? *found : file(FileKind::kDevxEntries, process, descriptor);
}

void Events::subscribe(Kind kind, std::uint32_t number, std::uint16_t type, EventFile& file,
                       std::uint64_t cookie) {
  subscriptions_.insert({{kind, number}, {type, &file, cookie}});
}

ib_uverbs_destroy_cq_resp Events::remove(Kind kind, std::uint32_t number, Handle handle) {
  subscriptions_.erase({kind, number});
  const auto [first, end] = sources_.equal_range({kind, number});
  const auto entry = std::find_if(first, end, [&](const auto& each) { return each.second.handle == handle; });
  if (entry == end) return {};
  auto [unused, user_handle, async, channel, counts] = sources_.extract(entry).mapped();
  if (counts.comp_events_reported > 0) counts.comp_events_reported -= channel->withdraw(user_handle);
  if (counts.async_events_reported > 0) counts.async_events_reported -= async->withdraw(user_handle);
  return counts;
}

std::vector<std::uint32_t> Events::cqs_with_channels() const {
  std::vector<std::uint32_t> numbers;
  for (const auto& [key, source] : sources_) {
    if (source.channel != nullptr) numbers.push_back(key.second);
  }
  for (const auto& [key, subscription] : subscriptions_) {
    if (key.first == Kind::kCq) numbers.push_back(key.second);
  }
  return numbers;
}

bool Events::deliver() {
  if (!std::exchange(undelivered_, false)) return false;
  bool any = false;
  for (auto& [kind, files] : files_) {
    for (EventFile& each : files) any = each.deliver() || any;
  }
  return any;
}

void Events::queue(EventFile& file, std::span<const std::uint64_t> record) {
  file.add(record);
  undelivered_ = true;
  raised_();
}

// An event queue entry has its type in byte 1. The object's number is at byte 56, or at 32 for a CQ's error.
void Events::tell_subscribers(Key key, std::uint8_t type) {
  for (auto [entry, end] = subscriptions_.equal_range(key); entry != end; ++entry) {
    if (entry->second.type != type) continue;
    std::array<std::uint64_t, 1 + kEqeWords> record{entry->second.cookie, std::uint64_t{type} << 8};
    record.at(1 + (type == meaning_of(AsyncEvent::kCqError).hardware_type ? 32 : 56) / 8) =
        htobe32(key.second);
    queue(*entry->second.file, record);
  }
}

void Events::completion_event(std::uint32_t cq) {
  tell_subscribers({Kind::kCq, cq}, kCompletionType);
  const auto source = sources_.find({Kind::kCq, cq});
  if (source == sources_.end() || source->second.channel == nullptr) return;
  ++source->second.counts.comp_events_reported;
  queue(*source->second.channel, std::array{source->second.user_handle});
}

void Events::async_event(AsyncEvent event, std::uint32_t number) {
  const auto type = static_cast<std::uint64_t>(event);
  if (is_port_event(event)) {
    for (EventFile& each : files_[FileKind::kAsync]) queue(each, std::array{std::uint64_t{number}, type});
    return;
  }
  const auto [kind, hardware_type] = meaning_of(event);
  tell_subscribers({kind, number}, hardware_type);
  for (auto [entry, end] = sources_.equal_range({kind, number}); entry != end; ++entry) {
    if (entry->second.async == nullptr) continue;
    ++entry->second.counts.async_events_reported;
    queue(*entry->second.async, std::array{entry->second.user_handle, type});
  }
}

}  // namespace verbatim::kernel::uverbs
