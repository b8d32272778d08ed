// One open /dev/infiniband/rdma_cm: the commands that librdmacm writes to it, and its queue of events.
#pragma once

#include <rdma/rdma_user_cm.h>
#include <sys/types.h>

#include <deque>
#include <functional>

#include "emu/kernel/cm/manager.hpp"
#include "emu/memory/address_space.hpp"
#include "emu/sim/descriptor.hpp"

namespace verbatim::kernel::cm {

class Channel {
 public:
  // `raised` is called for each event.
  Channel(Manager& manager, std::uint32_t host, memory::AddressSpace& space, std::function<void()> raised);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // The process's end. It is readable while an event waits.
  const Descriptor& file() const { return theirs_; }
  ino_t inode() const { return inode_; }
  std::uint32_t host() const { return host_; }

  // Throws CommandError.
  void execute(memory::Address command, std::uint64_t size);
  // Makes the file readable if it should be. Returns whether that is news.
  bool deliver();

  struct Event {
    std::uint32_t owner;  // the identifier that counts it: for a request, the listener
    std::uint32_t membership;
    rdma_ucm_event_resp fields;
  };
  void raise(const Event& event);

 private:
  template <class T>
  T input() const;
  template <class T>
  void output(memory::Address place, const T& reply, std::size_t size = sizeof(T)) const;
  Id& own(std::uint32_t number) const;
  template <class Test>
  std::deque<Event> withdraw(Test test);

  void dispatch(std::uint32_t command);
  void create_id();
  void destroy_id();
  void migrate_id();
  void get_event();
  void query_route();
  void init_qp_attr();
  void set_option();
  void join();
  void leave();

  Manager& manager_;
  std::uint32_t host_;
  memory::AddressSpace& space_;
  std::function<void()> raised_;
  Descriptor ours_;
  Descriptor theirs_;
  ino_t inode_ = 0;
  std::deque<Event> events_;
  bool readable_ = false;
  rdma_ucm_cmd_hdr header_{};  // of the command in hand
  memory::Address body_ = 0;
};

}  // namespace verbatim::kernel::cm
