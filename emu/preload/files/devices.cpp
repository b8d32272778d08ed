// Replaces Linux's uverbs and rdma_cm devices, by passing their ioctl and write calls to the simulator. The
// file descriptor of an open uverbs device is a memfd that holds the doorbell pages. So mmap needs no hook,
// which matters because UCX's own hooks would bypass one. libibverbs itself is never hooked, because programs
// load it with dlopen.
#include "emu/preload/files/devices.hpp"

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
#include "emu/preload/environment.hpp"
#include "emu/preload/network/interfaces.hpp"
#include "emu/preload/process/waits.hpp"
#include "emu/preload/real.hpp"

namespace verbatim::preload {
namespace {

// A slot in the table of open devices. The table has no lock, because the hooks of close and write may run in
// signal handlers.
struct OpenDevice {
  std::atomic<int> descriptor_plus_one;  // One is added so that 0 can mean an unused slot.
  std::atomic<dev_t> file_system;
  std::atomic<ino_t> inode;
  std::atomic<unsigned> number;  // The NIC's index in its host, or protocol::kRdmaCmDevice.
};

// The size is arbitrary. When the table is full, open fails with EMFILE.
std::array<OpenDevice, 1024> open_devices;
std::atomic<std::size_t> slots_used;  // No slot from this index on has ever been used.

struct stat status_of(int descriptor) {
  struct stat status {};
  syscall(SYS_fstat, descriptor, &status);
  return status;
}

ino_t inode_of(int descriptor) { return status_of(descriptor).st_ino; }

// The inode is compared too, because dup2 and close_range close descriptors without going through the hook of
// close.
OpenDevice* find_open_device(int descriptor) {
  for (std::size_t slot = 0; descriptor >= 0 && slot < slots_used; ++slot) {
    OpenDevice& device = open_devices[slot];
    if (device.descriptor_plus_one == descriptor + 1 && device.inode == inode_of(descriptor)) return &device;
  }
  return nullptr;
}

int fail_with(int error) {
  errno = error;
  return -1;
}

// Returns another descriptor for the same open device, or -1 if there is none. Such a duplicate keeps the
// device open; ibv_import_device takes one, for example.
int find_duplicate(int descriptor, const OpenDevice& device) {
  DIR* const descriptors = opendir("/proc/self/fd");
  if (descriptors == nullptr) return -1;
  int duplicate = -1;
  while (const dirent* entry = readdir(descriptors)) {
    if (entry->d_name[0] == '.') continue;
    const auto other = static_cast<int>(std::strtol(entry->d_name, nullptr, 10));
    if (other != descriptor && inode_of(other) == device.inode &&
        status_of(other).st_dev == device.file_system) {
      duplicate = other;
      break;
    }
  }
  closedir(descriptors);
  return duplicate;
}

// Returns false if the table is full.
bool add_open_device(int descriptor, unsigned number) {
  for (std::size_t slot = 0; slot < open_devices.size(); ++slot) {
    OpenDevice& device = open_devices[slot];
    int free_slot = 0;
    if (!device.descriptor_plus_one.compare_exchange_strong(free_slot, descriptor + 1)) continue;
    device.number = number;
    device.file_system = status_of(descriptor).st_dev;
    device.inode = inode_of(descriptor);
    std::size_t used = slots_used;
    while (used <= slot) {
      if (slots_used.compare_exchange_weak(used, slot + 1)) break;
    }
    return true;
  }
  return false;
}

ssize_t write_cm_command(int descriptor, const void* command, std::size_t size) {
  const int status = call_simulator(make_request(Call::kWrite, inode_of(descriptor), command, size)).status;
  return status == 0 ? static_cast<ssize_t>(size) : fail_with(status);
}

// An rdma_cm file descriptor is a socket that is readable while an event is waiting. So blocking in recv
// gives the behaviour of Linux's own wait, including restarts after signals and thread cancellation. Linux
// also keeps the file open if another thread closes the descriptor meanwhile, as rping does, so this waits on
// a duplicate.
ssize_t wait_for_cm_event(int descriptor, const void* command, std::size_t size) {
  int duplicate = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (duplicate < 0) return -1;
  volatile ssize_t result = -1;
  pthread_cleanup_push(
      [](void* descriptor_address) {
        const int saved_errno = errno;
        close(*static_cast<int*>(descriptor_address));
        errno = saved_errno;
      },
      &duplicate);
  char byte = 0;
  do {
    result = write_cm_command(duplicate, command, size);
  } while (result < 0 && errno == EAGAIN && recv(duplicate, &byte, 1, MSG_PEEK) > 0);
  pthread_cleanup_pop(1);
  return result;
}

}  // namespace

int open_device(unsigned number, int flags) {
  int descriptor = -1;
  if (const Reply reply = call_simulator(make_request(Call::kOpenDevice, number), &descriptor);
      reply.status != 0)
    return fail_with(reply.status);
  verbatim_note_hardware_use();
  locate_mlx5_provider();
  fcntl(descriptor, F_SETFL, flags & O_NONBLOCK);
  if (add_open_device(descriptor, number)) return descriptor;
  call_simulator(make_request(Call::kCloseDevice, inode_of(descriptor)));
  close(descriptor);
  return fail_with(EMFILE);
}

std::optional<unsigned> find_device_number(dev_t file_system, ino_t inode) {
  for (std::size_t slot = 0; slot < slots_used; ++slot) {
    const OpenDevice& device = open_devices[slot];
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
  if (command != RDMA_VERBS_IOCTL || !is_under_simulator()) {
    const int result = VERBATIM_REAL(ioctl)(descriptor, command, argument);
    const bool is_unknown_interface = result < 0 && errno == ENODEV;
    if (is_unknown_interface && answer_interface_ioctl(command, argument)) return 0;
    return result;
  }

  int received = -1;
  const Reply reply = call_simulator(make_request(Call::kIoctl, inode_of(descriptor), argument), &received);
  if (reply.status != 0) return fail_with(reply.status);
  // The ioctl has created a file descriptor. Only this process knows its number, so the simulator says where
  // in the ioctl's results to store it.
  if (received >= 0) *std::bit_cast<std::int32_t*>(reply.values[0]) = received;
  return 0;
}

VERBATIM_EXPORT int close(int descriptor) {
  if (OpenDevice* device = find_open_device(descriptor)) {
    const ino_t inode = device->inode;
    const int duplicate = find_duplicate(descriptor, *device);
    // The slot passes to the duplicate. Without one, `duplicate` is -1, and the slot becomes unused.
    device->descriptor_plus_one = duplicate + 1;
    // A forked child does not tell the simulator, because its parent still has the device open.
    if (duplicate < 0 && can_wait_in_simulator()) call_simulator(make_request(Call::kCloseDevice, inode));
  }
  return VERBATIM_REAL(close)(descriptor);
}

VERBATIM_EXPORT ssize_t write(int descriptor, const void* data, std::size_t size) {
  const OpenDevice* device = find_open_device(descriptor);
  if (device == nullptr || device->number != verbatim::protocol::kRdmaCmDevice)
    return VERBATIM_REAL(write)(descriptor, data, size);
  rdma_ucm_cmd_hdr header{};
  std::memcpy(&header, data, std::min(size, sizeof header));
  if (header.cmd == RDMA_USER_CM_CMD_GET_EVENT) return wait_for_cm_event(descriptor, data, size);
  return write_cm_command(descriptor, data, size);
}
