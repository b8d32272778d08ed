#pragma once

#include <sys/types.h>

#include <optional>

namespace verbatim::preload {

// As `open` does for /dev/infiniband/uverbs<number>, or for rdma_cm with protocol::kConnectionManager.
int open_device(unsigned number, int flags);
// Of a file that came from there.
std::optional<unsigned> device_number(dev_t file_system, ino_t inode);

}  // namespace verbatim::preload
