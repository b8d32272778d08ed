// The emulated character devices /dev/infiniband/uverbsN and /dev/infiniband/rdma_cm, for the hooks of open
// and stat. A device's number is its NIC's index in the host, or protocol::kRdmaCmDevice.
#pragma once

#include <sys/types.h>

#include <optional>

namespace verbatim::preload {

// Opens a device. Like `open`, this returns a file descriptor, or -1 with errno set.
int open_device(unsigned number, int flags);
// Returns the device's number if the file came from open_device.
std::optional<unsigned> find_device_number(dev_t file_system, ino_t inode);

}  // namespace verbatim::preload
