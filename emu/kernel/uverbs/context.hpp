// One open uverbs device, which is the kernel's side of an ibv_context. It owns the objects, event files and
// mapped pages that the process creates through that device. The handlers in handlers.hpp work on it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "emu/kernel/process_callbacks.hpp"
#include "emu/kernel/uverbs/device_pages.hpp"
#include "emu/kernel/uverbs/driver.hpp"
#include "emu/kernel/uverbs/events.hpp"
#include "emu/kernel/uverbs/ioctl.hpp"
#include "emu/kernel/uverbs/objects.hpp"

namespace verbatim::kernel::uverbs {

class Context {
 public:
  // `space` is the address space of the process that opens the device.
  Context(Driver& driver, fabric::HostId nic_id, memory::AddressSpace& space, ProcessCallbacks callbacks);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() { nic_.unsubscribe(events_); }

  // The inode of the file by which the process names this device.
  ino_t inode() const { return pages_.inode(); }

  Driver& driver() { return driver_; }
  machine::Cluster& cluster() { return driver_.cluster; }
  nic::Nic& nic() { return nic_; }
  memory::AddressSpace& space() { return space_; }
  DevicePages& pages() { return pages_; }
  Events& events() { return events_; }
  ObjectTable& objects() { return objects_; }

  // Passes the doorbells that CPU stores have rung to the NIC, and raises the events of CQs that have been
  // armed. Returns whether any send doorbell had rung. If `cpu_busy_until` is not null, it advances by the
  // simulated CPU time of posting the new WQEs (see Nic::doorbell_page).
  bool poll_doorbells(Time* cpu_busy_until);
  void update_clock_pages() { pages_.update_clock(driver_.simulated_epoch); }

  // Returns the file for a new object's asynchronous events: the one that the attribute `id` names, or else
  // the first that the process opened. The result is null if there is none.
  EventFile* async_event_file(const Ioctl& ioctl, Ioctl::AttributeId id);
  // Reports that the emulated NIC lacks `feature`, and fails the current call with EOPNOTSUPP.
  [[noreturn]] void fail_unsupported(const std::string& feature) const;

 private:
  Driver& driver_;
  nic::Nic& nic_;
  memory::AddressSpace& space_;
  ProcessCallbacks callbacks_;
  DevicePages pages_;
  // Set while an armed CQ's event depends on how many CQEs the process's next ibv_poll_cq consumes. That call
  // rings no doorbell, so the CQs must be checked again without one.
  bool must_recheck_armed_cqs_ = false;
  Events events_;
  ObjectTable objects_;  // last, because the objects refer to the events
};

}  // namespace verbatim::kernel::uverbs
