// The files under /dev/infiniband that one process has open, and the system calls that work on them. The
// supervisor keeps one `DeviceFiles` for each process and passes the process's calls to it.
//
// The process holds an ordinary file descriptor for each open device, and names the device by its inode.
// A call that fails throws nic::CommandError with the errno that Linux would return.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "emu/kernel/kernel.hpp"
#include "emu/kernel/process_callbacks.hpp"
#include "emu/memory/address_space.hpp"
#include "emu/sim/file_descriptor.hpp"

namespace verbatim::kernel {

namespace uverbs {
class Context;
}

class DeviceFiles {
 public:
  // The outcome of an ioctl that succeeded.
  struct IoctlResult {
    FileDescriptor new_descriptor;           // set if the ioctl opened a file for the process
    memory::Address descriptor_address = 0;  // where the process must store that descriptor's number
  };

  // `space` is the address space of the process, and `host` is the emulated host on which it runs.
  DeviceFiles(Kernel& kernel, std::uint32_t host, memory::AddressSpace& space, ProcessCallbacks callbacks);
  DeviceFiles(const DeviceFiles&) = delete;
  DeviceFiles& operator=(const DeviceFiles&) = delete;
  ~DeviceFiles();

  // Open /dev/infiniband/uverbsN and /dev/infiniband/rdma_cm. Both return the file for the process.
  FileDescriptor open_uverbs(std::uint64_t nic_index);
  FileDescriptor open_rdma_cm();
  void close(ino_t inode);
  IoctlResult ioctl(ino_t inode, memory::Address header);
  void write(ino_t inode, memory::Address command, std::uint64_t size);

  // Refreshes the clock pages of each device, and passes the doorbells that CPU stores have rung to the NICs.
  // Returns whether any doorbell had rung. If `cpu_busy_until` is not null, it advances by the simulated CPU
  // time of posting the new WQEs (see Nic::doorbell_page).
  bool poll_doorbells(Time* cpu_busy_until);
  // Makes queued events readable by the process. Returns whether any became readable.
  bool deliver_events();
  // Returns the doorbell registers that the process has mapped at `address`, or null if there are none.
  std::unique_ptr<memory::MmioDevice> doorbell_at(memory::Address address) const;
  // Returns whether any QP of the process has work that has not completed.
  bool has_work_in_flight() const;

 private:
  Kernel& kernel_;
  std::uint32_t host_;
  memory::AddressSpace& space_;
  ProcessCallbacks callbacks_;
  std::vector<std::unique_ptr<uverbs::Context>> contexts_;
  std::vector<std::unique_ptr<cm::Channel>> channels_;
};

}  // namespace verbatim::kernel
