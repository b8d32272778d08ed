// The files from which a process reads completion events and asynchronous ones.
#pragma once

#include <rdma/ib_user_verbs.h>
#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <span>
#include <vector>

#include "emu/kernel/uverbs/objects.hpp"
#include "emu/nic/events.hpp"
#include "emu/sim/descriptor.hpp"

namespace verbatim::kernel::uverbs {

// A pipe of records, each of which starts with the process's own name for an object.
class EventFile {
 public:
  // `theirs` becomes the end for the process.
  EventFile(std::size_t words_per_record, Descriptor& theirs);

  ino_t inode() const { return inode_; }
  // What the record has no room for is left out, and the rest is zeros.
  void add(std::span<const std::uint64_t> record);
  // Writes what has been added. Returns whether there was anything.
  bool deliver();
  // Removes an object's unread records, and returns how many they were.
  std::uint32_t withdraw(std::uint64_t user_handle);

 private:
  std::size_t words_per_record_;
  Descriptor pipe_;
  ino_t inode_ = 0;
  std::vector<std::uint64_t> backlog_;
};

class Events final : public nic::EventSink {
 public:
  // `raised` is called for each event. It reaches the process only with `deliver`, between two instants.
  explicit Events(std::function<void()> raised) : raised_(std::move(raised)) {}

  enum class FileKind : std::uint8_t { kAsync, kCompletion, kDevxCookies, kDevxEntries };
  Descriptor open(FileKind kind);
  // By the number of its descriptor in that process.
  EventFile& file(FileKind kind, pid_t process, std::uint64_t descriptor);
  EventFile* first_async_file() {
    return files_[FileKind::kAsync].empty() ? nullptr : &files_[FileKind::kAsync].front();
  }
  EventFile& devx_file(pid_t process, std::uint64_t descriptor);

  struct Source {
    Handle handle;
    std::uint64_t user_handle;
    EventFile* async;
    EventFile* channel = nullptr;
    ib_uverbs_destroy_cq_resp counts{};
  };
  void add(Object::Kind kind, std::uint32_t number, const Source& source) {
    sources_.insert({{kind, number}, source});
  }
  // To the hardware's events of that type, as DEVX gives them.
  void subscribe(Object::Kind kind, std::uint32_t number, std::uint16_t type, EventFile& file,
                 std::uint64_t cookie);
  // How many the process has read. libibverbs waits until the program has acknowledged just so many.
  ib_uverbs_destroy_cq_resp remove(Object::Kind kind, std::uint32_t number, Handle handle);
  std::vector<std::uint32_t> cqs_with_channels() const;

  bool deliver();
  void completion_event(std::uint32_t cq) override;
  void async_event(nic::AsyncEvent event, std::uint32_t number) override;

 private:
  using Key = std::pair<Object::Kind, std::uint32_t>;
  struct Subscription {
    std::uint16_t type;
    EventFile* file;
    std::uint64_t cookie;
  };

  EventFile* find(FileKind kind, pid_t process, std::uint64_t descriptor);
  void queue(EventFile& file, std::span<const std::uint64_t> record);
  void tell_subscribers(Key key, std::uint8_t type);

  std::function<void()> raised_;
  std::map<FileKind, std::list<EventFile>> files_;
  std::multimap<Key, Source> sources_;
  std::multimap<Key, Subscription> subscriptions_;
  bool undelivered_ = false;
};

}  // namespace verbatim::kernel::uverbs
