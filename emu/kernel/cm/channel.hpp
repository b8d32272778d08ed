// One open /dev/infiniband/rdma_cm, which is the kernel's side of an rdma_event_channel. It decodes the
// commands that librdmacm writes, passes them to the Manager, and queues the events of its ids. An id is an
// rdma_cm_id (id.hpp).
#pragma once

#include <rdma/rdma_user_cm.h>
#include <sys/types.h>

#include <deque>
#include <functional>

#include "emu/kernel/cm/manager.hpp"
#include "emu/memory/address_space.hpp"
#include "emu/sim/file_descriptor.hpp"

namespace verbatim::kernel::cm {

class Channel {
 public:
  struct Event {
    // The id whose count of reported events includes this one. For a connection request it is the listener,
    // while `response.id` is the new id.
    std::uint32_t owner_id;
    std::uint32_t membership = 0;  // the multicast membership that the event is about, if any
    rdma_ucm_event_resp response;
  };

  // `space` is the address space of the process, and `host` is the emulated host on which it runs. `on_event`
  // is called whenever an event is queued.
  Channel(Manager& manager, std::uint32_t host, memory::AddressSpace& space, std::function<void()> on_event);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // The file that the process holds. It is a socket that contains one byte while any event is queued, so that
  // the process can wait on it with poll(2).
  const FileDescriptor& file() const { return process_end_; }
  ino_t inode() const { return inode_; }
  std::uint32_t host() const { return host_; }

  // Runs the command that the process has written. Throws nic::CommandError if the command fails.
  void execute(memory::Address command, std::uint64_t size);
  void enqueue_event(const Event& event);
  // Makes the file readable if an event is queued. Returns whether the file has just become readable.
  bool deliver_events();

 private:
  template <class T>
  T read_command() const;
  template <class T>
  void write_response(memory::Address address, const T& response, std::size_t size = sizeof(T)) const;
  // Fails unless the id belongs to this channel.
  Id& get_own_id(std::uint32_t number) const;
  // Removes the queued events that satisfy `matches`, and returns them.
  template <class Predicate>
  std::deque<Event> extract_events(Predicate matches);
  void clear_readable_if_empty();

  void dispatch(std::uint32_t command);
  void create_id();
  void destroy_id();
  void migrate_id();
  void bind();
  void resolve_address();
  void connect();
  void accept();
  void reject();
  void get_event();
  void query_route();
  void init_qp_attr();
  void set_option();
  void join_multicast();
  void leave_multicast();

  Manager& manager_;
  std::uint32_t host_;
  memory::AddressSpace& space_;
  std::function<void()> on_event_;
  FileDescriptor simulator_end_;
  FileDescriptor process_end_;
  ino_t inode_ = 0;
  std::deque<Event> events_;
  bool is_readable_ = false;
  // These two describe the command that is being executed.
  rdma_ucm_cmd_hdr header_{};
  memory::Address body_address_ = 0;
};

}  // namespace verbatim::kernel::cm
