// Stands in for the kernel's uverbs and rdma_cm devices. The first's descriptor is a memfd that holds the
// doorbell pages, so mmap needs no hook, which UCX's own hooks would bypass. libibverbs itself is never
// interposed: programs dlopen it.
#include "emu/preload/devices.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <rdma/rdma_user_cm.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <cstring>

#include "emu/preload/channel.hpp"
#include "emu/preload/interfaces.hpp"
#include "emu/preload/real.hpp"
#include "emu/preload/waits.hpp"

namespace verbatim::preload {
namespace {

struct OpenDevice {
  std::atomic<int> descriptor_plus_one;
  std::atomic<dev_t> file_system;
  std::atomic<ino_t> inode;
  std::atomic<unsigned> number;
};

std::array<OpenDevice, 1024> devices;
std::atomic<std::size_t> slots_used;

struct stat status_of(int descriptor) {
  struct stat status {};
  syscall(SYS_fstat, descriptor, &status);
  return status;
}

ino_t inode_of(int descriptor) { return status_of(descriptor).st_ino; }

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

// A copy from `dup`, such as ibv_import_device takes, keeps the device open. -1 if there is none.
int copy_of(int descriptor, const OpenDevice& device) {
  DIR* const open = opendir("/proc/self/fd");
  int found = -1;
  while (const dirent* entry = open != nullptr && found < 0 ? readdir(open) : nullptr) {
    const int other =
        entry->d_name[0] != '.' ? static_cast<int>(std::strtol(entry->d_name, nullptr, 10)) : descriptor;
    if (other != descriptor && inode_of(other) == device.inode &&
        status_of(other).st_dev == device.file_system)
      found = other;
  }
  if (open != nullptr) closedir(open);
  return found;
}

ssize_t write_command(int descriptor, const void* command, std::size_t size) {
  const int status = call(request(Call::kWrite, inode_of(descriptor), command, size)).status;
  return status == 0 ? static_cast<ssize_t>(size) : fail(status);
}

// The descriptor is a socket that is readable while an event waits, so this blocks, restarts and cancels as
// the kernel's own wait would. That one also keeps the file open if another thread closes it, as rping's
// does.
ssize_t get_event(int descriptor, const void* command, std::size_t size) {
  int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) return -1;
  volatile ssize_t result = -1;
  pthread_cleanup_push(
      [](void* held) {
        const int saved_errno = errno;
        close(*static_cast<int*>(held));
        errno = saved_errno;
      },
      &copy);
  char token = 0;
  do {
    result = write_command(copy, command, size);
  } while (result < 0 && errno == EAGAIN && recv(copy, &token, 1, MSG_PEEK) > 0);
  pthread_cleanup_pop(1);
  return result;
}

}  // namespace

int open_device(unsigned number, int flags) {
  int descriptor = -1;
  if (const Reply reply = call(request(Call::kOpenDevice, number), &descriptor); reply.status != 0)
    return fail(reply.status);
  verbatim_note_hardware_use();
  find_provider();
  fcntl(descriptor, F_SETFL, flags & O_NONBLOCK);
  for (std::size_t slot = 0; slot < devices.size(); ++slot) {
    if (int vacant = 0; !devices[slot].descriptor_plus_one.compare_exchange_strong(vacant, descriptor + 1))
      continue;
    devices[slot].number = number;
    devices[slot].file_system = status_of(descriptor).st_dev;
    devices[slot].inode = inode_of(descriptor);
    for (std::size_t used = slots_used; used <= slot && !slots_used.compare_exchange_weak(used, slot + 1);) {
    }
    return descriptor;
  }
  call(request(Call::kCloseDevice, inode_of(descriptor)));
  close(descriptor);
  return fail(EMFILE);
}

std::optional<unsigned> device_number(dev_t file_system, ino_t inode) {
  for (std::size_t slot = 0; slot < slots_used; ++slot) {
    const OpenDevice& device = devices[slot];
    if (device.descriptor_plus_one != 0 && device.inode == inode && device.file_system == file_system)
      return device.number;
  }
  return std::nullopt;
}

}  // namespace verbatim::preload

using namespace verbatim::preload;

VERBATIM_EXPORT int ioctl(int descriptor, unsigned long command, ...) {
  va_list arguments;
  va_start(arguments, command);
  void* const argument = va_arg(arguments, void*);
  va_end(arguments);
  if (command != RDMA_VERBS_IOCTL || directory() == nullptr) {
    const int result = VERBATIM_REAL(ioctl)(descriptor, command, argument);
    return result < 0 && errno == ENODEV && answer_interface_ioctl(command, argument) ? 0 : result;
  }

  int received = -1;
  const Reply reply = call(request(Call::kIoctl, inode_of(descriptor), argument), &received);
  if (reply.status != 0) return fail(reply.status);
  if (received >= 0) *std::bit_cast<std::int32_t*>(reply.values[0]) = received;
  return 0;
}

VERBATIM_EXPORT int close(int descriptor) {
  if (OpenDevice* device = find(descriptor)) {
    const ino_t inode = device->inode;
    const int copy = copy_of(descriptor, *device);
    device->descriptor_plus_one = copy + 1;
    // Not in a child, whose parent still has it open.
    if (copy < 0 && may_park()) call(request(Call::kCloseDevice, inode));
  }
  return VERBATIM_REAL(close)(descriptor);
}

VERBATIM_EXPORT ssize_t write(int descriptor, const void* data, std::size_t size) {
  const OpenDevice* device = find(descriptor);
  if (device == nullptr || device->number != verbatim::protocol::kConnectionManager)
    return VERBATIM_REAL(write)(descriptor, data, size);
  rdma_ucm_cmd_hdr header{};
  std::memcpy(&header, data, std::min(size, sizeof header));
  return (header.cmd == RDMA_USER_CM_CMD_GET_EVENT ? get_event : write_command)(descriptor, data, size);
}
