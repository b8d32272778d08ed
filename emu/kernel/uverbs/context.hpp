// One open uverbs device: what the kernel's mlx5 driver does for libibverbs.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "emu/kernel/uverbs/driver.hpp"
#include "emu/kernel/uverbs/events.hpp"
#include "emu/kernel/uverbs/ioctl.hpp"
#include "emu/kernel/uverbs/objects.hpp"
#include "emu/machine/doorbell_window.hpp"
#include "emu/sim/descriptor.hpp"

namespace verbatim::kernel::uverbs {

class Context {
 public:
  // `refused` hears of features that a ConnectX has and this device lacks, and `raised` of each event.
  Context(Driver& driver, fabric::HostId host, memory::AddressSpace& space,
          std::function<void(const std::string&)> refused, std::function<void()> raised);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() { nic_.unsubscribe(events_); }

  // The file that the process maps its doorbell pages from.
  const Descriptor& file() const { return file_; }
  ino_t inode() const { return inode_; }
  std::optional<std::uint32_t> uar_at(std::uint64_t offset) const;
  // Passes on the doorbells that native stores have rung. Returns whether there were any. `cpu_free` is as
  // for Nic::doorbell_page.
  bool take_doorbells(Time* cpu_free);
  // In the pages from which the process reads the NIC's clock.
  void show_time();

  void execute(Ioctl& ioctl);

  // For the files beside this one.
  Driver& driver() { return driver_; }
  machine::Cluster& cluster() { return driver_.cluster; }
  nic::Nic& nic() { return nic_; }
  memory::AddressSpace& space() { return space_; }
  Events& events() { return events_; }
  Objects& objects() { return objects_; }
  // As the kernel pins memory.
  void require_pinnable(memory::Address address, std::uint64_t size, bool writable) const;
  // The same for a part of the dma-buf with that descriptor. Returns its address in the process.
  memory::Address pin_dma_buf(std::uint64_t descriptor, std::uint64_t offset, std::uint64_t size) const;
  // The file that the command names for an object's asynchronous events, or else the first.
  EventFile* async_file(const Ioctl& ioctl, Ioctl::Id id);
  [[noreturn]] void refuse(const std::string& feature);

 private:
  struct Page {
    std::uint32_t uar;
    std::shared_ptr<std::uint64_t> words;
  };

  std::shared_ptr<std::uint64_t> map_page(std::uint64_t offset) const;
  void execute_write(Ioctl& ioctl);
  void allocate_uar(Ioctl& ioctl);
  void destroy_uar(Ioctl& ioctl);
  void destroy(Ioctl& ioctl, Object::Kind kind, Ioctl::Id handle = 0);

  Driver& driver_;
  nic::Nic& nic_;
  memory::AddressSpace& space_;
  std::function<void(const std::string&)> refused_;
  Descriptor file_;
  ino_t inode_ = 0;
  std::shared_ptr<std::uint64_t> core_clock_;
  std::shared_ptr<std::uint64_t> clock_info_;
  bool check_arming_ = false;
  Events events_;
  std::map<std::uint64_t, Page> pages_;  // by offset in the file
  Objects objects_;
};

// device.cpp
void get_context(Context& context, Ioctl& ioctl);
void query_context(Context& context, Ioctl& ioctl);
void query_device(Context& context, Ioctl& ioctl);
void query_port(Context& context, Ioctl& ioctl);
void query_gid_entry(Context& context, Ioctl& ioctl);
void query_gid_table(Context& context, Ioctl& ioctl);

// memory.cpp
void allocate_pd(Context& context, Ioctl& ioctl);
void register_memory(Context& context, Ioctl& ioctl);
void register_dma_buf(Context& context, Ioctl& ioctl);
void reregister_memory(Context& context, Ioctl& ioctl);
void query_memory(Context& context, Ioctl& ioctl);
void allocate_window(Context& context, Ioctl& ioctl);

// cq.cpp
void create_cq(Context& context, Ioctl& ioctl);
void resize_cq(Context& context, Ioctl& ioctl);

// qp.cpp
const nic::QueuePair& qp_of(Context& context, Handle handle);
void create_qp(Context& context, Ioctl& ioctl);
void query_qp(Context& context, Ioctl& ioctl);
void change_membership(Context& context, Ioctl& ioctl, bool attach);

// modify_qp.cpp
void modify_qp(Context& context, Ioctl& ioctl);
void create_address_handle(Context& context, Ioctl& ioctl);

// xrc.cpp
void open_xrcd(Context& context, Ioctl& ioctl);
Object create_xrc_target(Context& context, Handle xrcd);
void open_qp(Context& context, Ioctl& ioctl);

// srq.cpp
void create_srq(Context& context, Ioctl& ioctl);
void modify_srq(Context& context, Ioctl& ioctl);
void query_srq(Context& context, Ioctl& ioctl);

// devx.cpp
void devx_register_umem(Context& context, Ioctl& ioctl);
void devx_general(Context& context, Ioctl& ioctl);
void devx_create(Context& context, Ioctl& ioctl);
void devx_modify_or_query(Context& context, Ioctl& ioctl);
void devx_subscribe(Context& context, Ioctl& ioctl);

}  // namespace verbatim::kernel::uverbs
