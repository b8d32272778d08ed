// Stands in for the kernel's uverbs device. The descriptor is a memfd that holds the doorbell pages, so mmap
// needs no hook, which UCX's own hooks would bypass. libibverbs itself is never interposed: programs dlopen
// it.
#include "emu/preload/uverbs.hpp"

#include <linux/netlink.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>

#include "emu/preload/channel.hpp"
#include "emu/preload/real.hpp"

namespace verbatim::preload {
namespace {

struct OpenDevice {
  std::atomic<int> descriptor_plus_one;
  std::atomic<ino_t> inode;
  std::atomic<unsigned> number;
};

std::array<OpenDevice, 1024> devices;
std::atomic<std::size_t> slots_used;

ino_t inode_of(int descriptor) {
  struct stat status {};
  return syscall(SYS_fstat, descriptor, &status) == 0 ? status.st_ino : 0;
}

// The inode is compared too, since dup2 and close_range close descriptors unseen.
OpenDevice* find(int descriptor) {
  for (std::size_t slot = 0; descriptor >= 0 && slot < slots_used; ++slot) {
    OpenDevice& device = devices[slot];
    if (device.descriptor_plus_one == descriptor + 1 && device.inode == inode_of(descriptor)) return &device;
  }
  return nullptr;
}

int fail(int error) {
  errno = error;
  return -1;
}

}  // namespace

int open_uverbs(unsigned number) {
  int descriptor = -1;
  if (const Reply reply = call(request(Call::kOpenDevice, number), &descriptor); reply.status != 0)
    return fail(reply.status);
  note_hardware_use();
  for (std::size_t slot = 0; slot < devices.size(); ++slot) {
    if (int vacant = 0; !devices[slot].descriptor_plus_one.compare_exchange_strong(vacant, descriptor + 1))
      continue;
    devices[slot].number = number;
    devices[slot].inode = inode_of(descriptor);
    for (std::size_t used = slots_used; used <= slot && !slots_used.compare_exchange_weak(used, slot + 1);) {
    }
    return descriptor;
  }
  call(request(Call::kCloseDevice, inode_of(descriptor)));
  close(descriptor);
  return fail(EMFILE);
}

std::optional<unsigned> uverbs_number(int descriptor) {
  const OpenDevice* device = find(descriptor);
  return device != nullptr ? std::optional(device->number.load()) : std::nullopt;
}

}  // namespace verbatim::preload

using namespace verbatim::preload;

VERBATIM_EXPORT int ioctl(int descriptor, unsigned long command, ...) {
  va_list arguments;
  va_start(arguments, command);
  void* const argument = va_arg(arguments, void*);
  va_end(arguments);
  if (command != RDMA_VERBS_IOCTL || directory() == nullptr)
    return VERBATIM_REAL(ioctl)(descriptor, command, argument);

  int received = -1;
  const Reply reply = call(request(Call::kIoctl, inode_of(descriptor), argument), &received);
  if (reply.status != 0) return fail(reply.status);
  if (received >= 0) *std::bit_cast<std::int32_t*>(reply.values[0]) = received;
  return 0;
}

VERBATIM_EXPORT int close(int descriptor) {
  if (OpenDevice* device = find(descriptor)) {
    const ino_t inode = device->inode;
    device->descriptor_plus_one = 0;
    if (may_park())
      call(request(Call::kCloseDevice, inode));  // not in a child, whose parent still has it open
  }
  return VERBATIM_REAL(close)(descriptor);
}

// libibverbs asks netlink for devices first, and reads sysfs only if that fails.
VERBATIM_EXPORT int socket(int domain, int type, int protocol) {
  if (domain == AF_NETLINK && protocol == NETLINK_RDMA && directory() != nullptr)
    return fail(EPROTONOSUPPORT);
  return VERBATIM_REAL(socket)(domain, type, protocol);
}
