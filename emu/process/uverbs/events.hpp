// The files from which a process reads completion events and asynchronous ones.
#pragma once

#include <rdma/ib_user_verbs.h>
#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <vector>

#include "emu/nic/events.hpp"
#include "emu/process/descriptor.hpp"
#include "emu/process/uverbs/objects.hpp"

namespace verbatim::process::uverbs {

// A pipe of records, each of which starts with the process's own name for an object.
class EventFile {
 public:
  // `theirs` becomes the end for the process.
  EventFile(std::size_t words_per_record, Descriptor& theirs);

  ino_t inode() const { return inode_; }
  void add(std::uint64_t user_handle, std::uint64_t type);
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

  Descriptor open_async_file();
  Descriptor open_channel();
  // By the number of its descriptor in that process.
  EventFile& channel(pid_t process, std::uint64_t descriptor);

  void add(Object::Kind kind, std::uint32_t number, std::uint64_t user_handle, EventFile* channel = nullptr);
  // How many the process has read. libibverbs waits until the program has acknowledged just so many.
  ib_uverbs_destroy_cq_resp remove(Object::Kind kind, std::uint32_t number);
  std::vector<std::uint32_t> cqs_with_channels() const;

  bool deliver();
  void completion_event(std::uint32_t cq) override;
  void async_event(nic::AsyncEvent event, std::uint32_t number) override;

 private:
  struct Source {
    std::uint64_t user_handle;
    EventFile* channel;
    ib_uverbs_destroy_cq_resp counts{};
  };

  std::function<void()> raised_;
  std::optional<EventFile> async_;
  std::list<EventFile> channels_;
  std::map<std::pair<Object::Kind, std::uint32_t>, Source> sources_;
  bool undelivered_ = false;
};

}  // namespace verbatim::process::uverbs
