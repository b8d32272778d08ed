#include "emu/kernel/uverbs/events.hpp"

#include <endian.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

namespace verbatim::kernel::uverbs {
namespace {

using nic::AsyncEvent;

// The values of mlx5_event in Linux's include/linux/mlx5/device.h.
enum EqeType : std::uint8_t {
  kEqeCompletion = 0x00,
  kEqeCommunicationEstablished = 0x02,
  kEqeCqError = 0x04,
  kEqeWqCatastrophicError = 0x05,
  kEqeWqInvalidRequestError = 0x10,
  kEqeWqAccessError = 0x11,
  kEqeSrqLastWqe = 0x13,
  kEqeSrqLimit = 0x14,
};

// What a DEVX channel receives: the subscriber's cookie, and then a 64-byte event queue entry.
using DevxRecord = std::array<std::uint64_t, 1 + 8>;

// Builds the record of an event queue entry (EQE). The entry has its type in byte 1, and the object's number
// at byte 56, or at byte 32 for a CQ error.
DevxRecord make_devx_record(std::uint64_t cookie, std::uint8_t eqe_type, std::uint32_t object_number) {
  DevxRecord record{cookie};
  const std::span<std::uint64_t> eqe = std::span(record).subspan(1);
  eqe[0] = std::uint64_t{eqe_type} << 8;
  const std::size_t number_offset = eqe_type == kEqeCqError ? 32 : 56;
  eqe[number_offset / sizeof eqe[0]] = htobe32(object_number);
  return record;
}

std::size_t words_per_record(EventFileKind kind) {
  switch (kind) {
    case EventFileKind::kAsync: return sizeof(ib_uverbs_async_event_desc) / sizeof(std::uint64_t);
    case EventFileKind::kCompletion: return sizeof(ib_uverbs_comp_event_desc) / sizeof(std::uint64_t);
    case EventFileKind::kDevxCookieOnly: return 1;
    default: return std::tuple_size_v<DevxRecord>;
  }
}

// The kind of object that an asynchronous event concerns, and the type with which the hardware reports it.
struct EventInfo {
  ObjectKind object_kind;
  EqeType eqe_type;
};

EventInfo info_for(AsyncEvent event) {
  switch (event) {
    case AsyncEvent::kCqError: return {ObjectKind::kCq, kEqeCqError};
    case AsyncEvent::kQpRequestError: return {ObjectKind::kQp, kEqeWqInvalidRequestError};
    case AsyncEvent::kQpAccessError: return {ObjectKind::kQp, kEqeWqAccessError};
    case AsyncEvent::kCommunicationEstablished: return {ObjectKind::kQp, kEqeCommunicationEstablished};
    case AsyncEvent::kSrqLimitReached: return {ObjectKind::kSrq, kEqeSrqLimit};
    case AsyncEvent::kLastWqeReached: return {ObjectKind::kQp, kEqeSrqLastWqe};
    default: return {ObjectKind::kQp, kEqeWqCatastrophicError};
  }
}

}  // namespace

FileDescriptor Events::open_file(EventFileKind kind) {
  return files_[kind].emplace_back(words_per_record(kind)).release_process_end();
}

EventFile* Events::find_file(EventFileKind kind, pid_t pid, std::uint64_t descriptor) {
  struct stat status {};
  if (stat(fmt::format("/proc/{}/fd/{}", pid, descriptor).c_str(), &status) != 0) return nullptr;
  std::list<EventFile>& files = files_[kind];
  const auto found = std::ranges::find(files, status.st_ino, &EventFile::inode);
  return found != files.end() ? &*found : nullptr;
}

EventFile& Events::get_file(EventFileKind kind, pid_t pid, std::uint64_t descriptor) {
  EventFile* const file = find_file(kind, pid, descriptor);
  if (file == nullptr) throw nic::CommandError(EBADF, "the descriptor is not an event file of that kind");
  return *file;
}

EventFile& Events::get_devx_file(pid_t pid, std::uint64_t descriptor) {
  EventFile* const file = find_file(EventFileKind::kDevxCookieOnly, pid, descriptor);
  return file != nullptr ? *file : get_file(EventFileKind::kDevxWithEqe, pid, descriptor);
}

EventFile* Events::first_async_file() {
  std::list<EventFile>& files = files_[EventFileKind::kAsync];
  return files.empty() ? nullptr : &files.front();
}

Events::Counts Events::remove_source(HardwareId object, Handle handle) {
  subscriptions_.erase(object);
  const auto [first, last] = sources_.equal_range(object);
  const auto found =
      std::find_if(first, last, [&](const auto& entry) { return entry.second.handle == handle; });
  if (found == last) return {};
  const Source source = sources_.extract(found).mapped();
  Counts counts = source.counts;
  if (counts.comp_events_reported > 0)
    counts.comp_events_reported -= source.completion_channel->remove_unread(source.user_handle);
  if (counts.async_events_reported > 0)
    counts.async_events_reported -= source.async_file->remove_unread(source.user_handle);
  return counts;
}

std::vector<std::uint32_t> Events::cqs_with_listeners() const {
  std::vector<std::uint32_t> numbers;
  for (const auto& [object, source] : sources_) {
    if (source.completion_channel != nullptr) numbers.push_back(object.number);
  }
  for (const auto& [object, subscription] : subscriptions_) {
    if (object.kind == ObjectKind::kCq) numbers.push_back(object.number);
  }
  return numbers;
}

bool Events::deliver() {
  if (!has_queued_events_) return false;
  has_queued_events_ = false;
  bool any_delivered = false;
  for (auto& [kind, files] : files_) {
    for (EventFile& file : files) any_delivered |= file.deliver();
  }
  return any_delivered;
}

void Events::enqueue(EventFile& file, std::span<const std::uint64_t> record) {
  file.enqueue(record);
  has_queued_events_ = true;
  on_event_();
}

void Events::notify_subscribers(HardwareId object, std::uint8_t eqe_type) {
  const auto [first, last] = subscriptions_.equal_range(object);
  for (auto entry = first; entry != last; ++entry) {
    const Subscription& subscription = entry->second;
    if (subscription.eqe_type == eqe_type)
      enqueue(*subscription.file, make_devx_record(subscription.cookie, eqe_type, object.number));
  }
}

void Events::completion_event(std::uint32_t cq) {
  const HardwareId object{ObjectKind::kCq, cq};
  notify_subscribers(object, kEqeCompletion);
  const auto found = sources_.find(object);
  if (found == sources_.end()) return;
  Source& source = found->second;
  if (source.completion_channel == nullptr) return;
  ++source.counts.comp_events_reported;
  enqueue(*source.completion_channel, std::array{source.user_handle});
}

void Events::async_event(AsyncEvent event, std::uint32_t number) {
  const auto verbs_event_type = static_cast<std::uint64_t>(event);
  if (is_port_event(event)) {
    for (EventFile& file : files_[EventFileKind::kAsync])
      enqueue(file, std::array{std::uint64_t{number}, verbs_event_type});
    return;
  }
  const EventInfo info = info_for(event);
  const HardwareId object{info.object_kind, number};
  notify_subscribers(object, info.eqe_type);
  const auto [first, last] = sources_.equal_range(object);
  for (auto entry = first; entry != last; ++entry) {
    Source& source = entry->second;
    if (source.async_file == nullptr) continue;
    ++source.counts.async_events_reported;
    enqueue(*source.async_file, std::array{source.user_handle, verbs_event_type});
  }
}

}  // namespace verbatim::kernel::uverbs
