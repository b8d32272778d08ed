// Routes the NIC's completion events and asynchronous events to the event files of one uverbs context.
#pragma once

#include <rdma/ib_user_verbs.h>
#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <span>
#include <vector>

#include "emu/kernel/uverbs/event_file.hpp"
#include "emu/kernel/uverbs/objects.hpp"
#include "emu/nic/events.hpp"

namespace verbatim::kernel::uverbs {

enum class EventFileKind : std::uint8_t {
  kAsync,
  kCompletion,
  kDevxCookieOnly,  // a DEVX channel whose records hold only the subscriber's cookie
  kDevxWithEqe,     // a DEVX channel whose records also hold the hardware's event queue entry (EQE)
};

class Events final : public nic::EventSink {
 public:
  // How many completion events and asynchronous events an object has reported.
  using Counts = ib_uverbs_destroy_cq_resp;

  // A CQ, QP or SRQ that verbs created, and the files that receive its events. Either file may be null.
  struct Source {
    Handle handle;
    std::uint64_t user_handle;  // the value by which the process recognizes the object in an event
    EventFile* async_file;
    EventFile* completion_channel = nullptr;
    Counts counts{};
  };

  // A DEVX subscription to one type of hardware event.
  struct Subscription {
    std::uint16_t eqe_type;
    EventFile* file;
    std::uint64_t cookie;
  };

  // `on_event` is called whenever an event is queued.
  explicit Events(std::function<void()> on_event) : on_event_(std::move(on_event)) {}

  // Creates an event file, and returns the file descriptor for the process.
  FileDescriptor open_file(EventFileKind kind);
  // These two look a file up by its file descriptor in the process `pid`. They fail with EBADF.
  EventFile& get_file(EventFileKind kind, pid_t pid, std::uint64_t descriptor);
  EventFile& get_devx_file(pid_t pid, std::uint64_t descriptor);
  // Returns the first file for asynchronous events that the process opened, or null if it has opened none.
  EventFile* first_async_file();

  void add_source(HardwareId object, const Source& source) { sources_.emplace(object, source); }
  void subscribe(HardwareId object, const Subscription& subscription) {
    subscriptions_.emplace(object, subscription);
  }
  // Drops an object's subscriptions and unread events. Returns how many of its events the process has read,
  // because libibverbs waits until the program has acknowledged exactly that many.
  Counts remove_source(HardwareId object, Handle handle);
  // Returns the numbers of the CQs that have a completion channel or a DEVX subscription.
  std::vector<std::uint32_t> cqs_with_listeners() const;

  // Makes the queued events readable, and returns whether any became so. Events are queued first so that a
  // process wakes only after the simulator has finished the current instant.
  bool deliver();

  void completion_event(std::uint32_t cq) override;
  void async_event(nic::AsyncEvent event, std::uint32_t number) override;

 private:
  EventFile* find_file(EventFileKind kind, pid_t pid, std::uint64_t descriptor);
  void enqueue(EventFile& file, std::span<const std::uint64_t> record);
  void notify_subscribers(HardwareId object, std::uint8_t eqe_type);

  std::function<void()> on_event_;
  std::map<EventFileKind, std::list<EventFile>> files_;
  // A process can open one XRC target QP several times, so an object may have several sources.
  std::multimap<HardwareId, Source> sources_;
  std::multimap<HardwareId, Subscription> subscriptions_;
  bool has_queued_events_ = false;
};

}  // namespace verbatim::kernel::uverbs
